//! Runs the Host as a service of the current user, under systemd or launchd.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, bail, ensure};
use nightjar_model::PRESETS;
use nightjar_store::{Home, text::replace};

use super::terminal::say;
use crate::config::{Config, Draft};

const UNIT: &str = "nightjar.service";
const LABEL: &str = "nightjar";

#[derive(clap::Args)]
pub(super) struct Service {
    #[command(subcommand)]
    action: Action,
    /// The service manager [default: this system's]
    #[arg(long, global = true)]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the Host now and from now on. Run it again after moving the program
    Install,
    /// Stop the Host and remove the service. The home folder stays
    Uninstall,
    /// Show what the service manager says. It fails unless the service is installed and loaded
    Status,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

impl Service {
    pub fn run(self, home: &Home) -> Result<ExitCode> {
        let usual = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };
        let manager = self.manager.unwrap_or(usual);
        let file = manager.file()?;
        match self.action {
            Action::Install => {
                manager.install(home, &file)?;
                say(&format!("Installed {}, and started it.", file.display()))?;
            }
            _ if !file.exists() => bail!("no service is installed at {}", file.display()),
            Action::Uninstall => {
                manager.uninstall(&file)?;
                say(&format!("The service is removed. {} is untouched.", home.path().display()))?;
            }
            Action::Status => {
                let status = match manager {
                    Manager::Systemd => {
                        Command::new("systemctl").args(["--user", "--no-pager", "status", UNIT]).status()
                    }
                    Manager::Launchd => Command::new("launchctl").args(["print", &launchd_service()]).status(),
                };
                return Ok(if status?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Manager {
    fn file(self) -> Result<PathBuf> {
        let user = env::home_dir().context("there is no home folder")?;
        let settings = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Ok(match self {
            Self::Systemd => settings.unwrap_or(user.join(".config")).join("systemd/user").join(UNIT),
            Self::Launchd => user.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    fn install(self, home: &Home, file: &Path) -> Result<()> {
        // A service that cannot start would only be restarted for ever.
        Config::load(home)?;
        home.create()?;
        let text = |path: &Path| path.to_str().map(String::from).context("a service's paths must be UTF-8");
        let (program, folder) = (text(&env::current_exe()?)?, text(home.path())?);
        ensure!(!format!("{program}{folder}").contains(char::is_control), "a service's paths must be one line");
        let mut variables = needed_variables(home)?;
        match self {
            Self::Systemd => {
                // Not in the unit, whose variables other users can ask systemd for.
                let escaped = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"");
                let lines = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", escaped(value)));
                replace(&home.path().join("service.env"), &lines.collect::<String>())?;
                let literal = |path: &str| path.replace('%', "%%");
                let unit = include_str!("../../deploy/user.service.in")
                    .replace("@PROGRAM@", &escaped(&literal(&program)))
                    .replace("@QUOTED_HOME@", &escaped(&literal(&folder)))
                    .replace("@HOME@", &literal(&folder));
                replace(file, &unit)?;
                for arguments in [&["daemon-reload"][..], &["enable", UNIT], &["restart", UNIT]] {
                    run("systemctl", &[&["--user"], arguments].concat())?;
                }
                if run("loginctl", &["enable-linger"]).is_err() {
                    say("It stops when you log out, until you run: sudo loginctl enable-linger \"$USER\"")?;
                }
            }
            Self::Launchd => {
                variables.insert("NIGHTJAR_LOG_FILE".into(), format!("{folder}/logs/nightjar.log"));
                variables.insert("NIGHTJAR_HOME".into(), folder);
                let xml = |text: &str| html_escape::encode_text(text).into_owned();
                let pair = |(name, value): (&String, &String)| {
                    format!("    <key>{}</key><string>{}</string>", xml(name), xml(value))
                };
                let plist = include_str!("../../deploy/launchd.plist.in")
                    .replace("@PROGRAM@", &xml(&program))
                    .replace("@VARIABLES@", &variables.iter().map(pair).collect::<Vec<_>>().join("\n"));
                replace(file, &plist)?;
                // It fails if the service was not loaded, which is the usual case.
                let _ = run("launchctl", &["bootout", &launchd_service()]);
                run("launchctl", &["bootstrap", &launchd_domain(), &text(file)?])?;
            }
        }
        Ok(())
    }

    fn uninstall(self, file: &Path) -> Result<()> {
        match self {
            Self::Systemd => {
                run("systemctl", &["--user", "disable", "--now", UNIT])?;
                fs::remove_file(file)?;
                run("systemctl", &["--user", "daemon-reload"])
            }
            Self::Launchd => {
                let _ = run("launchctl", &["bootout", &launchd_service()]);
                Ok(fs::remove_file(file)?)
            }
        }
    }
}

/// A service does not inherit the shell's variables, so it is given those that the configuration depends on.
fn needed_variables(home: &Home) -> Result<BTreeMap<String, String>> {
    let usual = ["PATH", "LANG", "TZ", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "NIGHTJAR_LOG", "NIGHTJAR_LOG_FORMAT"];
    let keys = PRESETS.iter().filter(|preset| !preset.is_local()).map(|preset| preset.key_variable);
    let names = usual.into_iter().chain(keys).map(String::from).chain(Draft::read(home)?.variables());
    Ok(names.filter_map(|name| env::var(&name).ok().map(|value| (name, value))).collect())
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_service() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

fn run(program: &str, arguments: &[&str]) -> Result<()> {
    let output = Command::new(program).args(arguments).output().with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program} {}` failed: {}", arguments.join(" "), complaint.trim());
    Ok(())
}

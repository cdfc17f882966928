//! The service managers here are scripts that only record how they were called.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use nightjar_store::Home;
use nightjar_testkit::{TestHost, model::KEY, soon};
use tokio::net::UnixDatagram;

use crate::program::{self, Finished};

struct Machine {
    user: tempfile::TempDir,
    home: Home,
}

impl Machine {
    fn new() -> Self {
        let user = tempfile::tempdir().unwrap();
        let home = Home::at(user.path().join("my 100% <home>")).unwrap();
        home.create().unwrap();
        fs::write(home.config(), "model = { provider = 'openai', api_key = { env = 'MY_KEY' } }").unwrap();
        let recorder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recorder.sh");
        for name in ["systemctl", "loginctl", "launchctl"] {
            std::os::unix::fs::symlink(&recorder, user.path().join(name)).unwrap();
        }
        Self { user, home }
    }

    async fn service(&self, action: &str, manager: &str) -> Finished {
        let mut command = program::command(&self.home, &["service", action, "--manager", manager]);
        command.env("HOME", self.user.path()).env("PATH", self.user.path()).env("MY_KEY", KEY).env("OTHER", "x");
        program::finish(command.spawn().unwrap()).await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.user.path().join(name)
    }
}

#[tokio::test]
async fn a_systemd_service_is_installed_with_its_variables_and_removed() {
    let machine = Machine::new();
    assert!(!machine.service("status", "systemd").await.succeeded);
    assert!(machine.service("install", "systemd").await.succeeded);
    let file = machine.path(".config/systemd/user/nightjar.service");
    let unit = fs::read_to_string(&file).unwrap();
    assert!(unit.contains(&format!("ExecStart=\"{}\" serve", env!("CARGO_BIN_EXE_nightjar"))), "{unit}");
    assert!(unit.contains("/my 100%% <home>\"\n") && !unit.contains(KEY), "{unit}");
    let variables = machine.home.path().join("service.env");
    let expected = format!("MY_KEY=\"{KEY}\"\nPATH=\"{}\"\n", machine.user.path().display());
    assert_eq!(fs::read_to_string(&variables).unwrap(), expected);
    assert_eq!(variables.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert!(machine.service("status", "systemd").await.succeeded);
    assert!(machine.service("uninstall", "systemd").await.succeeded);
    assert!(!file.exists() && machine.home.config().exists());
    let calls = fs::read_to_string(machine.path("calls")).unwrap().replace("systemctl --user ", "");
    let expected = "daemon-reload\nenable nightjar.service\nrestart nightjar.service\nloginctl enable-linger\n\
                    --no-pager status nightjar.service\ndisable --now nightjar.service\ndaemon-reload\n";
    assert_eq!(calls, expected);
}

#[tokio::test]
async fn a_launchd_service_escapes_its_paths_and_a_broken_configuration_installs_none() {
    let machine = Machine::new();
    assert!(machine.service("install", "launchd").await.succeeded);
    let file = machine.path("Library/LaunchAgents/nightjar.plist");
    assert!(fs::read_to_string(&file).unwrap().contains("/my 100% &lt;home&gt;/logs/nightjar.log</string>"));
    assert!(fs::read_to_string(machine.path("calls")).unwrap().contains("launchctl bootstrap gui/"));
    assert!(machine.service("uninstall", "launchd").await.succeeded);

    fs::write(machine.home.config(), "nonsense = 1").unwrap();
    assert!(machine.service("install", "launchd").await.stderr.contains("`nonsense`: unknown key"));
    assert!(!file.exists());
}

#[tokio::test]
async fn systemd_hears_of_readiness_life_and_the_stop() {
    let host = TestHost::builder().prepare();
    let address = host.folder.path().join("notify");
    let socket = UnixDatagram::bind(&address).unwrap();
    let next = async || {
        let mut datagram = [0; 100];
        let length = soon("a word to systemd", socket.recv(&mut datagram)).await.unwrap();
        String::from_utf8_lossy(&datagram[..length]).trim().to_owned()
    };
    let mut command = tokio::process::Command::new("sh");
    command.args(["-c", "WATCHDOG_PID=$$ exec \"$0\"", env!("CARGO_BIN_EXE_nightjar")]).env_clear().kill_on_drop(true);
    command.env("NIGHTJAR_HOME", host.home.path()).env("NOTIFY_SOCKET", &address).env("WATCHDOG_USEC", "900000000");
    let server = command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
    assert_eq!([next().await, next().await], ["READY=1", "WATCHDOG=1"]);
    program::output(&host.home, &["status"]).await;
    program::terminate(&server);
    assert_eq!(next().await, "STOPPING=1");
}

#[tokio::test]
async fn the_log_can_be_json_in_a_file_that_is_kept_small() {
    let host = TestHost::builder().prepare();
    let file = host.folder.path().join("nightjar.log");
    fs::File::create(&file).unwrap().set_len(5 << 20).unwrap();
    let mut command = program::command(&host.home, &[]);
    let (server, _) = program::serve(command.env("NIGHTJAR_LOG_FORMAT", "JSON").env("NIGHTJAR_LOG_FILE", &file)).await;
    program::terminate(&server);
    assert_eq!(program::finish(server).await.stderr, "");

    let log = fs::read_to_string(&file).unwrap();
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "stopping" && line["level"] == "INFO"), "{log}");
    assert_eq!(file.with_extension("log.1").metadata().unwrap().len(), 5 << 20);
}

#[tokio::test]
async fn completions_name_the_commands() {
    let script = program::output(&Home::at("/nonexistent").unwrap(), &["completions", "fish"]).await;
    assert!(script.contains("complete -c nightjar") && script.contains("\"doctor\""), "{script}");
}

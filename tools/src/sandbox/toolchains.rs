//! The system and the user's toolchains: where they are, and the clean environment that finds them.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{Policy, policy::real};

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt", "/nix", "/snap",
    "/home/linuxbrew", "/var/lib/dpkg", "/var/cache/fontconfig",
    "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library", "/Applications", "/var/db/dyld",
    "/var/db/timezone", "/var/select",
];

/// Root owns these, so it needs no privilege to read them.
const SYSTEM_SECRETS: &[&str] =
    &["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/etc/nightjar"];

#[rustfmt::skip]
const IN_HOME: &[&str] = &[
    ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv/python", ".local/share/uv/tools",
    ".local/share/fnm", ".local/share/pnpm", ".bun/bin", ".bun/install", ".deno/bin", ".sdkman/candidates", "go/bin",
    "go/pkg/mod", ".nix-profile",
];

/// Version managers look in `$HOME` unless a variable says where they are.
const MANAGERS: &[(&str, &str)] = &[
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
];

/// All but `credentials.toml`.
const IN_CARGO_HOME: &[&str] = &["bin", "registry", "git", "config", "config.toml"];

/// What the programs in a `bin` on the `PATH` need from beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/openssl.cnf", "ssl/cacert.pem"];

#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "LANG", "LC_ALL", "TZ", "USER", "LOGNAME", "RUSTUP_TOOLCHAIN", "JAVA_HOME", "GOROOT", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
];
const PROXIES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];
const OF_THE_LOGIN: &[&str] = &["SSH_AUTH_SOCK", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"];

const DEFAULTS: &[(&str, &str)] = &[
    ("PATH", "/usr/local/bin:/usr/bin:/bin"),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

pub(super) struct Toolchains {
    pub home: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Stays closed when a folder above it is opened.
    pub private: Vec<PathBuf>,
    cargo: Option<PathBuf>,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Toolchains {
    pub fn get() -> &'static Self {
        static FOUND: LazyLock<Toolchains> = LazyLock::new(Toolchains::find);
        &FOUND
    }

    fn find() -> Self {
        let home = env::home_dir().map(|home| real(&home));
        let locate = |variable, usual| env::var_os(variable).map(PathBuf::from).or(Some(home.as_ref()?.join(usual)));
        let managers = MANAGERS.iter().filter_map(|&(variable, usual)| Some((variable, locate(variable, usual)?)));
        let mut variables: Vec<_> = managers.filter(|(_, folder)| folder.exists()).collect();
        let cargo = locate("CARGO_HOME", ".cargo").filter(|folder| folder.exists());

        let mut readable: Vec<PathBuf> = SYSTEM.iter().map(Into::into).collect();
        readable.extend(variables.iter().map(|(_, folder)| folder.clone()));
        readable.extend(home.iter().flat_map(|home| IN_HOME.iter().map(|name| home.join(name))));
        readable.extend(cargo.iter().flat_map(|cargo| IN_CARGO_HOME.iter().map(|name| cargo.join(name))));
        for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|path| path.is_absolute()) {
            let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && Some(*prefix) != home.as_deref());
            readable.extend(prefix.iter().flat_map(|prefix| BESIDE_BIN.iter().map(|name| prefix.join(name))));
            readable.push(folder);
        }
        let existing = readable.iter().filter_map(|path| fs::canonicalize(path).ok());
        let mut readable: Vec<_> = existing.filter(|path| Some(path) != home.as_ref()).collect();
        readable.sort();
        readable.dedup();

        variables.extend(home.iter().map(|home| ("PYTHONUSERBASE", home.join(".local"))));
        let is_root = rustix::process::geteuid().is_root();
        let secrets = SYSTEM_SECRETS.iter().filter(|_| is_root).map(|path| real(Path::new(path)));
        let cargo_secrets = cargo.iter().map(|cargo| real(&cargo.join("credentials.toml")));
        Self { private: secrets.chain(cargo_secrets).chain(home.clone()).collect(), home, readable, cargo, variables }
    }

    pub fn environment(&self, policy: &Policy) -> BTreeMap<OsString, OsString> {
        let mut all: BTreeMap<OsString, OsString> = DEFAULTS.iter().map(|(k, v)| (k.into(), v.into())).collect();
        let inherit = |names: &'static [&str]| names.iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        all.extend(inherit(INHERITED));
        all.extend(self.variables.iter().map(|(name, folder)| (name.into(), folder.into())));
        if policy.network {
            // A proxy's address may hold a password.
            all.extend(inherit(PROXIES).filter(|(_, url)| !policy.sandboxed || !url.to_string_lossy().contains('@')));
        }
        if !policy.sandboxed {
            all.extend(inherit(OF_THE_LOGIN));
        }
        let temporary = policy.temporary();
        let home = self.home.as_deref().filter(|_| !policy.sandboxed).unwrap_or(temporary);
        all.extend([("HOME".into(), home.into()), ("TMPDIR".into(), temporary.into())]);
        // The user's crates can be read but not added to, so the first download begins a cache of its own.
        let own_cargo = temporary.join(".cargo");
        let downloads = policy.sandboxed && (policy.network || own_cargo.join("registry").exists());
        all.insert("CARGO_HOME".into(), self.cargo.clone().filter(|_| !downloads).unwrap_or(own_cargo).into());
        all.extend(policy.environment.clone());
        all
    }
}

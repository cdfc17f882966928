//! Confinement on Linux. Landlock and seccomp keep the policy, and namespaces add to that where they are allowed.

use std::{
    ffi::{CStr, CString, OsStr},
    io,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use landlock::{ABI, Access as _, AccessFs, BitFlags, Ruleset, RulesetAttr, Scope};
use nightjar_store::Home;
use rustix::{
    fs::{self, FileType, Mode, OFlags},
    process,
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::{
    Access, Folder, Isolation, Namespaces, Policy,
    keeper::{self, raw},
    policy::Rules,
    syscalls,
};

/// Before it, no file can be moved to another folder, which builds cannot do without.
const OLDEST_LANDLOCK: i32 = 2;
const DEVICES: [&CStr; 6] = [c"/dev/null", c"/dev/zero", c"/dev/full", c"/dev/random", c"/dev/urandom", c"/dev/tty"];
const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Container runtimes and AppArmor refuse single steps, so only a whole trial tells what works.
pub(super) fn probe() -> Isolation {
    let version = raw::landlock_version();
    let works = |isolation: &Isolation| {
        let policy = Policy::new(&Home::at("/nonexistent").ok()?, "probe", "/usr").isolated_by(*isolation);
        let (mut command, confinement) = confine(&policy, "/bin/sh".as_ref()).ok()?;
        command.args(["-c", ":"]).env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _lifeline = keeper::install(&mut command, confinement, false).ok()?;
        command.status().ok()?.success().then_some(())
    };
    let candidates = [Namespaces::Privileged, Namespaces::ThroughUser, Namespaces::Unavailable];
    let mut candidates = candidates.into_iter().map(|namespaces| Isolation::Landlock { version, namespaces });
    candidates.find(|it| version >= OLDEST_LANDLOCK && works(it).is_some()).unwrap_or(Isolation::Unavailable)
}

/// All that the child needs, made ready before the fork.
pub(super) struct Confinement {
    abi: ABI,
    ruleset: OwnedFd,
    filter: seccompiler::BpfProgram,
    namespaces: Namespaces,
    network: bool,
    id_maps: [(&'static CStr, String); 3],
    writable: Vec<CString>,
    working: CString,
}

pub(super) fn confine(policy: &Policy, program: &OsStr) -> io::Result<(Command, Option<Confinement>)> {
    let Isolation::Landlock { version, namespaces } = policy.isolation() else {
        return Err(io::ErrorKind::Unsupported.into());
    };
    let abi = ABI::from(version.min(9));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi));
    if version >= 6 {
        ruleset = ruleset.and_then(|ruleset| ruleset.scope(Scope::from_all(abi)));
    }
    let ruleset: Option<OwnedFd> = ruleset.and_then(Ruleset::create).map_err(io::Error::other)?.into();
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let mut confinement = Confinement {
        abi,
        ruleset: ruleset.ok_or(io::ErrorKind::Unsupported)?,
        filter: syscalls::filter(version, policy.network || namespaces != Namespaces::Unavailable)?,
        namespaces,
        network: policy.network,
        id_maps: [
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ],
        writable: Vec::new(),
        working: CString::new(policy.working().as_os_str().as_bytes())?,
    };
    let rules = policy.rules();
    for (root, access) in &rules.opened {
        // What is missing, or has become a link, stays closed.
        if let Ok(handle) = handle(root) {
            confinement.open(&rules, root.clone(), handle, *access)?;
        }
    }
    Ok((Command::new(program), Some(confinement)))
}

fn handle(path: &Path) -> io::Result<OwnedFd> {
    Folder::at(path, false).map(|folder| folder.0).or_else(|_| {
        let (folder, name) = Folder::holding(path, false)?;
        Ok(fs::openat(folder.0, name, HANDLE, Mode::empty())?)
    })
}

impl Confinement {
    /// Landlock can only add, so a folder with something closed beneath it is opened entry by entry, around that.
    fn open(&mut self, rules: &Rules, path: PathBuf, handle: OwnedFd, access: Access) -> io::Result<()> {
        if rules.closed_beneath(&path).next().is_none() {
            if access == Access::Write {
                self.writable.push(CString::new(path.as_os_str().as_bytes())?);
            }
            return self.allow(&handle, access);
        }
        let folder = Folder(handle);
        for (name, _) in folder.entries().unwrap_or_default() {
            let entry = path.join(&name);
            if !rules.closed_beneath(&path).any(|closed| *closed == entry)
                && let Ok(handle) = fs::openat(&folder.0, &name, HANDLE, Mode::empty())
            {
                self.open(rules, entry, handle, access)?;
            }
        }
        Ok(())
    }

    fn allow(&self, handle: &OwnedFd, access: Access) -> io::Result<()> {
        let rights: BitFlags<AccessFs> = match access {
            Access::Read => AccessFs::from_read(self.abi),
            Access::Write => AccessFs::from_all(self.abi) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
        };
        let rights = match FileType::from_raw_mode(fs::fstat(handle)?.st_mode) {
            FileType::Directory => rights,
            FileType::Symlink => return Ok(()),
            _ => rights & AccessFs::from_file(self.abi),
        };
        raw::landlock_allow(&self.ruleset, handle, rights.bits())
    }

    fn allow_if_there(&self, path: &CStr, access: Access) -> io::Result<()> {
        fs::open(path, HANDLE, Mode::empty()).map_or(Ok(()), |handle| self.allow(&handle, access))
    }

    /// Runs after the fork, under the rules in [`keeper`]. `fork_kept` returns only in a new child.
    pub fn enter(&self, fork_kept: impl Fn() -> io::Result<()>) -> io::Result<()> {
        if self.namespaces != Namespaces::Unavailable {
            self.unshare()?;
            // This child is the first process of the new namespace. When it exits, the kernel kills the rest.
            fork_kept()?;
            self.mount()?;
        }
        fork_kept()?;
        // For commands only: to a file tool, which runs in the Host, these would show the Host's own memory.
        [c"/proc", c"/sys"].iter().try_for_each(|path| self.allow_if_there(path, Access::Read))?;
        DEVICES.iter().try_for_each(|path| self.allow_if_there(path, Access::Write))?;
        // With no new privileges, not even root gets its capabilities back by executing a program.
        thread::set_no_new_privs(true)?;
        let none = CapabilitySet::empty();
        thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        raw::landlock_restrict(&self.ruleset)?;
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())
    }

    fn unshare(&self) -> io::Result<()> {
        if self.namespaces == Namespaces::ThroughUser {
            raw::unshare(libc::CLONE_NEWUSER)?;
            for (file, map) in &self.id_maps {
                rustix::io::write(fs::open(*file, OFlags::WRONLY, Mode::empty())?, map.as_bytes())?;
            }
        }
        raw::unshare(libc::CLONE_NEWPID | libc::CLONE_NEWNS | libc::CLONE_NEWIPC)?;
        if !self.network {
            raw::unshare(libc::CLONE_NEWNET)?;
            raw::raise_loopback()?;
        }
        Ok(())
    }

    /// Landlock does not guard a file's mode, owner or times. A read-only mount does.
    fn mount(&self) -> io::Result<()> {
        raw::mount(c"", c"/", libc::MS_REC | libc::MS_PRIVATE)?;
        raw::mount(c"proc", c"/proc", libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC)?;
        raw::set_read_only(c"/", true)?;
        for path in &self.writable {
            // What has vanished, or was read-only before, stays so.
            let _ = raw::mount(path, path, libc::MS_BIND | libc::MS_REC).and_then(|()| raw::set_read_only(path, false));
        }
        // The folder that was entered before lies under the new mounts.
        process::chdir(&*self.working)?;
        // Python's multiprocessing and browsers need shared memory and terminals, and must not see the user's.
        if raw::mount(c"tmpfs", c"/dev/shm", libc::MS_NOSUID | libc::MS_NODEV).is_ok() {
            self.allow_if_there(c"/dev/shm", Access::Write)?;
        }
        if raw::mount(c"devpts", c"/dev/pts", libc::MS_NOSUID | libc::MS_NOEXEC).is_ok() {
            [c"/dev/pts", c"/dev/ptmx"].iter().try_for_each(|path| self.allow_if_there(path, Access::Write))?;
        }
        Ok(())
    }
}

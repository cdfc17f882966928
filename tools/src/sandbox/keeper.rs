//! The keeper: a process between the Host and each command, which sees to it that nothing is left behind.
//!
//! It adopts the command's orphans. When the command exits, or the Host's end of a pipe closes for whatever reason,
//! it kills them all, waits for them, and exits with the command's status. It is a fork that never executes another
//! program, so the Host needs no helper on disk.
//!
//! All of this runs between `fork` and `exec` in a process that had threads. So it may only make system calls: it
//! must not allocate, lock or panic.

#![allow(unsafe_code, reason = "fork, signal masks and a few other system calls have no safe wrappers")]

use std::{
    io::{self, PipeWriter},
    mem,
    os::{
        fd::{AsRawFd, RawFd},
        unix::process::CommandExt,
    },
    process::Command,
    ptr,
};

use libc::{SIGKILL, c_int, pid_t};

use super::platform::Confinement;

/// Makes `command` start a keeper, which starts the program. Both end when the returned pipe closes.
pub(super) fn install(
    command: &mut Command,
    confinement: Option<Confinement>,
    one_stream: bool,
) -> io::Result<PipeWriter> {
    let (watched, lifeline) = io::pipe()?;
    let prepare = move || {
        // Away from the Host's terminal, and from signals to its group.
        rustix::process::setsid()?;
        match &confinement {
            Some(confinement) => confinement.enter(|| fork_kept(watched.as_raw_fd()))?,
            None => fork_kept(watched.as_raw_fd())?,
        }
        // SAFETY: both descriptors are this process's standard streams.
        checked(if one_stream { unsafe { libc::dup2(1, 2) } } else { 0 })
    };
    // SAFETY: `prepare` and all that it calls only make system calls, on data that was made before the fork.
    unsafe { command.pre_exec(prepare) };
    Ok(lifeline)
}

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Returns only in the child. The parent becomes its keeper.
fn fork_kept(watched: RawFd) -> io::Result<()> {
    extern "C" fn wake(_: c_int) {}
    // SAFETY: this process has one thread, the sets are valid when zeroed, and the handler does nothing.
    unsafe {
        let (mut all, mut earlier) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const all, &raw mut earlier);
        libc::signal(libc::SIGCHLD, wake as extern "C" fn(c_int) as libc::sighandler_t);
        #[cfg(target_os = "linux")]
        checked(libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1))?;
        let child = libc::fork();
        checked(child)?;
        if child > 0 {
            libc::sigdelset(&raw mut all, libc::SIGCHLD);
            keep(child, watched, &all);
        }
        #[cfg(target_os = "linux")]
        checked(libc::prctl(libc::PR_SET_PDEATHSIG, SIGKILL))?;
        checked(libc::setsid())?;
        checked(libc::sigprocmask(libc::SIG_SETMASK, &raw const earlier, ptr::null_mut()))
    }
}

fn keep(child: pid_t, watched: RawFd, all_but_children: &libc::sigset_t) -> ! {
    // SAFETY: nothing here returns to code that owns the closed descriptors, and every pointer is to a local.
    unsafe {
        // The Host's sockets, locks and other lifelines must not be held open from here.
        libc::dup2(watched, 0);
        close_from(1);
        let mut status = 0;
        loop {
            match libc::waitpid(-1, &raw mut status, libc::WNOHANG) {
                ended if ended == child => break,
                1.. => continue,
                _ => {}
            }
            let mut readable = mem::zeroed();
            libc::FD_SET(0, &raw mut readable);
            let nothing = ptr::null_mut();
            if libc::pselect(1, &raw mut readable, nothing, nothing, ptr::null(), all_but_children) > 0 {
                libc::kill(child, SIGKILL);
                libc::waitpid(child, &raw mut status, 0);
                break;
            }
        }
        libc::kill(-child, SIGKILL);
        // Each death hands its orphans to this process, so this reaches every descendant.
        while kill_children() && libc::waitpid(-1, ptr::null_mut(), 0) > 0 {
            while libc::waitpid(-1, ptr::null_mut(), libc::WNOHANG) > 0 {}
        }
        libc::_exit(if libc::WIFEXITED(status) { libc::WEXITSTATUS(status) } else { 128 + libc::WTERMSIG(status) })
    }
}

/// Whether there were any. A child's id cannot pass to another process before it is waited for.
fn kill_children() -> bool {
    use rustix::{fs, process};
    let mut list = [0; 4096];
    let file = fs::open(c"/proc/thread-self/children", fs::OFlags::RDONLY, fs::Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut list)).unwrap_or(0);
    // An id that the buffer cut short has no space after it.
    let ids = list[..length].split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
    for child in ids.filter_map(|id| process::Pid::from_raw(str::from_utf8(id).ok()?.parse().ok()?)) {
        let _ = process::kill_process(child, process::Signal::KILL);
    }
    length > 0
}

unsafe fn close_from(first: RawFd) {
    // SAFETY: the caller uses none of them again.
    unsafe {
        #[cfg(target_os = "linux")]
        {
            // So that `pkill nightjar` leaves the keepers to clear up.
            libc::prctl(libc::PR_SET_NAME, c"keeper".as_ptr());
            if libc::syscall(libc::SYS_close_range, first, u32::MAX, 0) == 0 {
                return;
            }
        }
        for descriptor in first..libc::getdtablesize() {
            libc::close(descriptor);
        }
    }
}

/// The system calls of confinement that no crate here offers in a form that is fit for a forked child.
#[cfg(target_os = "linux")]
pub(super) mod raw {
    use std::{ffi::CStr, os::fd::OwnedFd};

    use super::*;

    pub fn landlock_version() -> i32 {
        // SAFETY: with this flag the call takes no pointer.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) as i32 }
    }

    pub fn landlock_allow(ruleset: &OwnedFd, beneath: &OwnedFd, rights: u64) -> io::Result<()> {
        #[repr(C, packed)]
        struct Rule(u64, RawFd);
        let rule = Rule(rights, beneath.as_raw_fd());
        // SAFETY: `rule` is laid out as `landlock_path_beneath_attr`.
        checked(unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), 1, &raw const rule, 0) })
    }

    /// Also keeps the program from inheriting any descriptor but its standard streams.
    pub fn landlock_restrict(ruleset: &OwnedFd) -> io::Result<()> {
        // SAFETY: neither call takes a pointer or closes anything before `exec`.
        unsafe {
            checked(libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC))?;
            checked(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0))
        }
    }

    pub fn unshare(namespaces: c_int) -> io::Result<()> {
        // SAFETY: the table of descriptors is not among the namespaces.
        checked(unsafe { libc::unshare(namespaces) })
    }

    pub fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong) -> io::Result<()> {
        // SAFETY: the strings outlive the call. A new file system's source is also its type.
        checked(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), source.as_ptr(), flags, ptr::null()) })
    }

    /// For the mount at `path` and those beneath it.
    pub fn set_read_only(path: &CStr, read_only: bool) -> io::Result<()> {
        let change: [u64; 4] = [read_only.into(), (!read_only).into(), 0, 0];
        let (here, size) = (libc::AT_FDCWD, size_of_val(&change));
        // SAFETY: `change` is laid out as `mount_attr`, in which 1 is `MOUNT_ATTR_RDONLY`.
        checked(unsafe {
            libc::syscall(libc::SYS_mount_setattr, here, path.as_ptr(), libc::AT_RECURSIVE, change.as_ptr(), size)
        })
    }

    pub fn raise_loopback() -> io::Result<()> {
        use rustix::net::{AddressFamily, SocketType, socket};
        let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
        // SAFETY: a zeroed `ifreq` is valid, and outlives the call.
        unsafe {
            let mut request: libc::ifreq = mem::zeroed();
            (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request))
        }
    }
}

//! The seccomp filter, which refuses what this kernel's Landlock cannot.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen,
    SeccompCmpOp::{self, MaskedEq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule,
};

/// A ring makes calls that no filter sees, and the keyrings hold the user's secrets.
const NEVER: [i64; 6] = [
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
];

/// `internet` is whether such sockets are harmless: the network is either allowed or private.
pub(super) fn filter(landlock: i32, internet: bool) -> io::Result<BpfProgram> {
    build(landlock, internet).map_err(io::Error::other)
}

fn build(landlock: i32, internet: bool) -> Result<BpfProgram, BackendError> {
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = NEVER.into_iter().map(|call| (call, Vec::new())).collect();
    let mut families = vec![libc::AF_NETLINK];
    if internet {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    if landlock >= 9 {
        families.push(libc::AF_UNIX);
    } else {
        // One of a pair of datagram sockets can still send to any address. A raw one is the same thing.
        let of_type = |kind| rule([(1, MaskedEq(0xf), kind)]);
        refused.insert(libc::SYS_socketpair, vec![of_type(libc::SOCK_DGRAM)?, of_type(libc::SOCK_RAW)?]);
    }
    refused.insert(libc::SYS_socket, vec![rule(families.into_iter().map(|family| (0, Ne, family)))?]);
    if landlock < 3 {
        // It does not yet guard truncation, which needs no opening for writing.
        let mask = (libc::O_ACCMODE | libc::O_TRUNC) as u64;
        let truncating = |flags| [0, 3].map(|mode| rule([(flags, MaskedEq(mask), libc::O_TRUNC | mode)]));
        refused.extend([(libc::SYS_truncate, Vec::new()), (libc::SYS_openat2, Vec::new())]);
        refused.insert(libc::SYS_openat, truncating(2).into_iter().collect::<Result<_, _>>()?);
        #[cfg(target_arch = "x86_64")]
        refused.insert(libc::SYS_open, truncating(1).into_iter().collect::<Result<_, _>>()?);
    }
    if cfg!(target_arch = "x86_64") {
        // The same calls by their x32 numbers.
        refused.extend(refused.clone().into_keys().map(|call| (call | 0x4000_0000, Vec::new())));
    }
    let (refusal, machine) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into()?);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, machine)?.try_into()
}

/// Matches if every argument, by its index, compares so with its value.
fn rule(all: impl IntoIterator<Item = (u8, SeccompCmpOp, i32)>) -> Result<SeccompRule, BackendError> {
    let condition =
        |(index, compare, value)| SeccompCondition::new(index, SeccompCmpArgLen::Dword, compare, value as u64);
    SeccompRule::new(all.into_iter().map(condition).collect::<Result<_, _>>()?)
}

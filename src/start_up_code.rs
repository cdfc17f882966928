//! Much of the program runs once, at the start. Left mapped, it would count as the Host's memory for ever.

/// Long enough for every task to have done its first round.
const START_UP: std::time::Duration = std::time::Duration::from_secs(1);

/// Once only: releasing whenever the Host is idle would make every reply pay for it.
pub(crate) async fn release_soon() {
    tokio::time::sleep(START_UP).await;
    release();
}

/// Unmaps the program's read-only pages. Those that are still needed come back from the page cache as they are used.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "there is no safe way to name the program's own segments")]
fn release() {
    unsafe extern "C" fn release_segments(object: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        // SAFETY: the loader passes a valid object, whose `dlpi_phdr` holds `dlpi_phnum` headers.
        let (base, segments) = unsafe {
            ((*object).dlpi_addr, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()))
        };
        // SAFETY: it only reads a constant of the system.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        for segment in segments.iter().filter(|s| s.p_type == libc::PT_LOAD && s.p_flags & libc::PF_W == 0) {
            let start = (base + segment.p_vaddr) as usize;
            let (first, end) = (start.next_multiple_of(page), (start + segment.p_memsz as usize) / page * page);
            // SAFETY: these whole pages were never writable, so reading them from the file again gives the same bytes.
            unsafe { libc::madvise(first as *mut _, end.saturating_sub(first), libc::MADV_DONTNEED) };
        }
        // The program is the first object, and the libraries are shared with other processes.
        1
    }
    // It would also remove a debugger's breakpoints.
    if !cfg!(debug_assertions) {
        // SAFETY: the callback keeps no pointer, and needs no data.
        unsafe { libc::dl_iterate_phdr(Some(release_segments), std::ptr::null_mut()) };
    }
}

#[cfg(not(target_os = "linux"))]
fn release() {}

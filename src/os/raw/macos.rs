//! The one call that only macOS has.

use crate::model::Pid;
use std::ptr::null_mut;

/// `None` if the process is gone, or is another user's.
pub fn procargs(pid: Pid) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.get()];
    let mut ask = |buffer: *mut u8, length: &mut usize| {
        // SAFETY: the name has three parts, and the buffer is null or has that length.
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer.cast(), length, null_mut(), 0) == 0 }
    };
    let mut length = 0;
    ask(null_mut(), &mut length).then_some(())?;
    let mut record = vec![0; length];
    ask(record.as_mut_ptr(), &mut length).then_some(())?;
    record.truncate(length);
    Some(record)
}

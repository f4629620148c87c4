//! The programs that lose something under a tracer which is not root.

use rustix::{fs, path::Arg};

/// Whether the program is setuid or setgid, or has capabilities. For a `CStr` this makes system calls
/// alone.
pub fn gains_rights(program: impl Arg + Copy) -> bool {
    let has_capabilities = fs::getxattr(program, c"security.capability", &mut [0u8; 0]).is_ok();
    has_capabilities || fs::stat(program).is_ok_and(|file| file.st_mode & 0o6000 != 0)
}

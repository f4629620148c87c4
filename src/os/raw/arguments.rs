//! Changing what `ps` shows as this process's command line.

/// Puts `title` in the place of the arguments, which take `length` bytes with their NULs. It makes
/// no call, so the child of a fork may use it.
#[cfg(target_os = "linux")]
pub(super) fn overwrite(length: usize, title: &[u8]) {
    unsafe extern "C" {
        /// The first argument, which the others follow.
        static program_invocation_name: *mut u8;
    }
    // SAFETY: these are the arguments, which have been copied, and which nothing reads any more.
    let arguments = unsafe { std::slice::from_raw_parts_mut(program_invocation_name, length) };
    arguments.fill(0);
    let kept = title.len().min(length - 1);
    arguments[..kept].copy_from_slice(&title[..kept]);
}

#[cfg(not(target_os = "linux"))]
fn overwrite(_: usize, _: &[u8]) {}

pub(super) fn length() -> usize {
    std::env::args_os().map(|argument| argument.len() + 1).sum()
}

/// Start and stop scripts look for their service with `ps | grep`, and must not find gracestop.
pub fn hide_arguments_of_restart() {
    overwrite(length(), b"gracestop\0restart");
}

//! The record in which macOS gives a process's arguments and environment. sysinfo passes over an
//! empty argument without counting it, and so takes a variable for the last one.

use crate::model::{CommandLine, Environment};

/// The number of arguments, the path of the executable, padding, and then strings that end in NUL.
pub fn read(record: &[u8]) -> Option<(CommandLine, Environment)> {
    let (count, rest) = record.split_first_chunk()?;
    let count = usize::try_from(i32::from_ne_bytes(*count)).ok()?;
    let after_path = rest.split(|&byte| byte == 0).skip(1);
    let mut strings = after_path.skip_while(|padding| padding.is_empty());
    let arguments = Vec::from_iter(strings.by_ref().take(count));
    let variables = Vec::from_iter(strings.take_while(|variable| !variable.is_empty()));
    Some((
        CommandLine::new(arguments.join(&0)),
        Environment::new(variables.join(&0)),
    ))
}

#[test]
fn an_empty_argument_counts() {
    let strings = b"./shop\0\0\0shop\0\0last\0\0SECRET=1\0HOME=/\0\0\0ptr_munge=\0";
    let (command, environment) = read(&[&4i32.to_ne_bytes()[..], strings].concat()).unwrap();
    assert_eq!(command.joined(), b"shop  last");
    assert_eq!(
        Vec::from_iter(environment.entries()),
        [&b"SECRET=1"[..], b"HOME=/"]
    );
    assert!(read(&[1, 0]).is_none());
}

//! Just enough of an HTTP client.

use super::until;
use std::{
    io::{self, Write},
    net::TcpStream,
};

/// Sends a request to loopback: POST if it has a body, or else GET.
pub fn send(port: u16, path: &str, body: &str) -> io::Result<TcpStream> {
    let method = if body.is_empty() { "GET" } else { "POST" };
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.write_all(
        format!(
            "{method} {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .as_bytes(),
    )?;
    Ok(stream)
}

/// The whole answer, if it is a success.
pub fn answer(stream: TcpStream) -> Option<String> {
    let answer = io::read_to_string(stream).ok()?;
    (answer.get(9..12) == Some("200")).then_some(answer)
}

/// Whether the answer is a success that ends in `done`.
pub fn is_done(stream: TcpStream) -> bool {
    answer(stream).is_some_and(|answer| answer.ends_with("done"))
}

#[track_caller]
pub fn wait_for_port(port: u16) {
    until(&format!("port {port}"), || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
}

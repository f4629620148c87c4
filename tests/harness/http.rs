//! Just enough of an HTTP client.

use super::until;
use std::{
    io::{self, Read, Write},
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

/// Whether the answer is a success that ends in `done`.
pub fn is_done(mut stream: TcpStream) -> bool {
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).is_ok()
        && answer.get(9..12) == Some(b"200")
        && answer.ends_with(b"done")
}

#[track_caller]
pub fn wait_for_port(port: u16) {
    until(&format!("port {port}"), || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
}

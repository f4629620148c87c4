//! Just enough of an HTTP client.

use super::{World, until};
use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering},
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

/// An HTTP/1.1 connection that is kept alive.
pub struct Client {
    stream: BufReader<TcpStream>,
    /// The server has said that it will take no further request.
    pub is_closing: bool,
    /// Who has sent the latest answer.
    pub server: String,
}

impl Client {
    pub fn connect(address: &str) -> io::Result<Client> {
        Client::on(TcpStream::connect(address)?)
    }

    pub fn on(stream: TcpStream) -> io::Result<Client> {
        // A manager's own restart can leave a connection open that nobody will ever answer.
        stream.set_read_timeout(Some(std::time::Duration::from_secs(45)))?;
        Ok(Client {
            stream: BufReader::new(stream),
            is_closing: false,
            server: String::new(),
        })
    }

    /// Whether the request could be written.
    pub fn send(&mut self, path: &str) -> bool {
        let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n");
        self.stream.get_mut().write_all(request.as_bytes()).is_ok()
    }

    /// Whether the server's close has come.
    pub fn is_closed(&self) -> bool {
        use rustix::net::{RecvFlags, recv};
        recv(
            self.stream.get_ref(),
            &mut [0],
            RecvFlags::DONTWAIT | RecvFlags::PEEK,
        ) != Err(rustix::io::Errno::AGAIN)
    }

    /// Whether the next answer is a success that says `done`.
    pub fn is_answered(&mut self) -> bool {
        let lines = self.stream.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        self.is_closing = head.iter().any(|line| {
            line.replace(' ', "")
                .eq_ignore_ascii_case("connection:close")
        });
        let server = head.iter().find_map(|line| line.strip_prefix("Server: "));
        self.server = server.unwrap_or_default().to_owned();
        let mut body = [0; 4];
        head.first().is_some_and(|status| status.contains(" 200"))
            && self.stream.read_exact(&mut body).is_ok()
            && &body == b"done"
    }
}

/// A client whose request for a slow path of the stand-in is at work until `World::open_gate`.
pub fn slow_request(w: &World, address: &str, path: &str) -> Client {
    let before = w.events("began").len();
    let mut client = Client::connect(address).unwrap();
    assert!(client.send(path));
    until("the request to begin", || {
        w.events("began").get(before).cloned()
    });
    client
}

#[track_caller]
pub fn wait_for_port(port: u16) {
    until(&format!("port {port}"), || {
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
}

/// The id of the stand-in that answers a new connection.
pub fn server_at(address: &str) -> Option<String> {
    let mut client = Client::connect(address).ok()?;
    client.send("/");
    let mut lines = client.stream.lines().map_while(Result::ok);
    lines.find_map(|line| Some(line.strip_prefix("Server: ")?.to_owned()))
}

/// Runs `client` again and again, in so many threads, while `action` runs. Returns all its results.
pub fn during<T: Send, R>(
    threads: usize,
    client: impl Fn() -> T + Sync,
    action: impl FnOnce() -> R,
) -> (R, Vec<T>) {
    /// Ends the clients after a panic too, since the scope waits for them.
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let ended = AtomicBool::new(false);
    let repeat = || {
        Vec::from_iter(std::iter::from_fn(|| {
            (!ended.load(Ordering::Relaxed)).then(&client)
        }))
    };
    std::thread::scope(|scope| {
        let ending = Ending(&ended);
        let clients = Vec::from_iter((0..threads).map(|_| scope.spawn(repeat)));
        let result = action();
        drop(ending);
        (
            result,
            clients
                .into_iter()
                .flat_map(|it| it.join().unwrap())
                .collect(),
        )
    })
}

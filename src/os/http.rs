//! The GET of `--ready`.

use super::{is_ready, probe};
use crate::model::{Fetch, Socket};
use rustix::event::PollFlags;
use std::{
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};
use ureq::{
    Agent, Error,
    unversioned::{
        resolver::DefaultResolver,
        transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport},
    },
};

/// A host that is still starting may drop the first attempts. A new one comes sooner than a retry.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The status of the answer, or why there was none. The body is not read. It is `None` for a URL
/// that was passed over.
pub fn get(fetch: &Fetch) -> Result<Option<u16>, String> {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(fetch.timeout))
        .user_agent(concat!("gracestop/", env!("CARGO_PKG_VERSION")))
        .build();
    let connector = ProbeConnector {
        only_at: fetch.only_at.clone(),
    };
    let agent = Agent::with_parts(config, connector, DefaultResolver::default());
    match agent.get(&fetch.url).call() {
        Ok(answer) => Ok(Some(answer.status().as_u16())),
        Err(Error::ConnectionFailed) if fetch.only_at.is_some() => Ok(None),
        Err(Error::Io(error)) => Err(error.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

/// ureq's own has no way to set an option before it connects.
#[derive(Debug)]
struct ProbeConnector {
    only_at: Option<Vec<Socket>>,
}

#[derive(Debug)]
struct Probe {
    stream: TcpStream,
    buffers: LazyBuffers,
}

impl Connector for ProbeConnector {
    type Out = Probe;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Probe>, Error> {
        let is_wanted = |address| {
            self.only_at
                .as_ref()
                .is_none_or(|it| probe::leads_to(address, it))
        };
        let mut result = Err(Error::ConnectionFailed);
        for address in &details.addrs {
            if result.is_err() && is_wanted(*address) {
                result = connect(*address, CONNECT_TIMEOUT.min(*details.timeout.after));
            }
        }
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Probe {
            stream: result?,
            buffers,
        }))
    }
}

fn connect(address: SocketAddr, timeout: Duration) -> Result<TcpStream, Error> {
    let stream = TcpStream::from(probe::connect(address)?);
    wait_for(&stream, PollFlags::OUT, timeout, ureq::Timeout::Connect)?;
    if let Some(error) = stream.take_error()? {
        return Err(error.into());
    }
    stream.set_nonblocking(false)?;
    Ok(stream)
}

fn wait_for(
    stream: &TcpStream,
    event: PollFlags,
    timeout: Duration,
    reason: ureq::Timeout,
) -> Result<(), Error> {
    let is_ready = is_ready(stream, event, timeout).map_err(io::Error::from)?;
    is_ready.then_some(()).ok_or(Error::Timeout(reason))
}

impl Transport for Probe {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        wait_for(&self.stream, PollFlags::OUT, *timeout.after, timeout.reason)?;
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        wait_for(&self.stream, PollFlags::IN, *timeout.after, timeout.reason)?;
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// No connection is used twice.
    fn is_open(&mut self) -> bool {
        false
    }
}

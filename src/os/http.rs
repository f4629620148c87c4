//! The GET of `--ready`.

use std::time::Duration;

/// A host that is still starting may drop the first attempts. A new one comes sooner than a retry.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The status of the answer, or why there was none. The body is not read.
pub fn get(url: &str, timeout: Duration) -> Result<u16, String> {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(timeout))
        .user_agent(concat!("gracestop/", env!("CARGO_PKG_VERSION")))
        .build();
    match config.new_agent().get(url).call() {
        Ok(answer) => Ok(answer.status().as_u16()),
        Err(ureq::Error::Io(error)) => Err(error.to_string()),
        Err(error) => Err(error.to_string()),
    }
}

//! The values of `--ready` and `--ready-cmd`.

use super::definitions::{CheckArgs, endpoints};
use crate::model::{Check, Escaped, Port, Readiness, Statuses, Url, redact};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::time::Duration;
use ureq::http::Uri;

const FORMS: &str = "It is written like: --ready 8080, or --ready http://127.0.0.1:8080/health";

impl CheckArgs {
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.ready_cmd.is_empty() && self.ready_status.is_none()
    }

    pub fn validate(self, timeout: Duration) -> Result<Readiness> {
        let mut readiness = Readiness {
            timeout,
            ..Readiness::default()
        };
        let statuses = self.ready_status.clone().unwrap_or_default();
        for value in &self.ready {
            add(&mut readiness, value.trim(), &statuses)
                .map_err(|cause| anyhow!("cannot use --ready: {cause:#}\n\n{FORMS}"))?;
        }
        ensure!(
            self.ready_status.is_none() || !readiness.checks.is_empty(),
            "--ready-status is for a URL; add one, such as --ready http://127.0.0.1:8080/health"
        );
        let commands = self.ready_cmd.into_iter().map(Check::Command);
        readiness.checks.extend(commands);
        Ok(readiness)
    }
}

fn add(readiness: &mut Readiness, value: &str, statuses: &Statuses) -> Result<()> {
    ensure!(
        !value.is_empty(),
        "the value is empty; is a variable unset?"
    );
    if value.contains("://") && !value.starts_with("unix:") {
        let url = url(value, statuses.clone())?;
        readiness.checks.push(Check::Url(url));
        return Ok(());
    }
    let quoted = redact::word(value.as_bytes());
    let ports = endpoints(value).map_err(|cause| anyhow!("'{quoted}': {cause}"))?;
    readiness.ports.extend(ports);
    Ok(())
}

/// The messages do not quote it, since it may hold a password.
fn url(text: &str, statuses: Statuses) -> Result<Url> {
    let uri: Uri = text.parse().context("the URL is malformed")?;
    match uri.scheme_str() {
        Some("http") => {}
        Some("https") => bail!("gracestop has no TLS; use --ready-cmd 'curl -fsS https://...'"),
        _ => bail!("a URL starts with http://"),
    }
    let host = uri.host().filter(|host| !host.is_empty());
    let host = host.context("the URL has no host; is a variable unset?")?;
    let authority = uri.authority().map_or("", |authority| authority.as_str());
    let place = authority.rsplit('@').next().unwrap_or_default();
    let number = if place == host {
        80
    } else {
        let port = uri.port_u16().filter(|&port| port > 0);
        port.context("the port of the URL must be 1 to 65535")?
    };
    Ok(Url {
        text: text.into(),
        statuses,
        shown: Escaped::of(&format!("http://{place}{}", uri.path())).to_string(),
        port: Port::tcp(number),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_its_secrets() {
        let cases = [
            ("http://shop", "http://shop/", 80),
            ("HTTP://[::1]:81/up", "http://[::1]:81/up", 81),
            ("http://me:pw@shop:82/up?key=pw#x", "http://shop:82/up", 82),
        ];
        for (text, shown, port) in cases {
            let url = url(text, Default::default()).unwrap();
            assert_eq!((url.shown.as_str(), url.port.number), (shown, port));
        }
    }

    #[test]
    fn a_doubtful_url_is_an_error() {
        for text in [
            "http://",
            "http://:80/",
            "http://shop:/up",
            "http://shop:0/",
            "http://shop:65536/",
            "http://shop:80x/",
            "http://shop/a b",
            "https://shop/",
            "tcp://shop:80",
        ] {
            assert!(url(text, Default::default()).is_err(), "{text}");
        }
    }
}

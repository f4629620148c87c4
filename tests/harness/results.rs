//! Assertions about a command that has finished.

use serde_json::Value;
use std::{io::Write, os::unix::process::ExitStatusExt, process::ExitStatus};

/// Prints past the test runner's capture.
pub fn print(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).unwrap();
}

#[derive(Debug)]
pub struct Done {
    pub line: String,
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Done {
        assert_eq!(
            self.status.code(),
            Some(code),
            "{}\n{:.3000}\n{:.3000}",
            self.line,
            self.out,
            self.err
        );
        self
    }

    #[track_caller]
    pub fn dies_of(self, signal: i32) -> Done {
        assert_eq!(self.status.signal(), Some(signal), "{self:#?}");
        self
    }

    /// On stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Done {
        assert!(self.err.contains(words), "no {words:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, out: &str) -> Done {
        assert_eq!(self.out, out, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says_nothing(self) -> Done {
        assert_eq!(self.err, "", "{self:#?}");
        self
    }

    /// Parses stdout, and checks what must hold of every JSON result.
    #[track_caller]
    pub fn json(self) -> Json {
        assert_eq!(self.out.lines().count(), 1, "{self:#?}");
        let json = Json(serde_json::from_str(&self.out).unwrap());
        let keys = [
            "concerns",
            "elapsed_ms",
            "error",
            "exit_code",
            "newcomers",
            "outcome",
            "processes",
            "requests",
            "rolled_back",
            "schema",
            "serving",
            "spared",
            "started",
            "warnings",
        ];
        assert_eq!(Vec::from_iter(json.as_object().unwrap().keys()), keys);
        let code = self
            .status
            .code()
            .unwrap_or_else(|| 128 + self.status.signal().unwrap());
        assert_eq!(json["exit_code"], code);
        assert!(
            ["processes", "spared", "newcomers"]
                .iter()
                .all(|list| json.pids(list).is_sorted())
        );
        assert_eq!(
            json["error"].is_object(),
            json["outcome"] == "error" || json["outcome"] == "refused",
            "{json:?}"
        );
        json
    }
}

#[derive(Debug)]
pub struct Json(Value);

impl std::ops::Deref for Json {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Json {
    pub fn pids(&self, list: &str) -> Vec<i32> {
        self[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["pid"].as_i64().unwrap() as i32)
            .collect()
    }

    pub fn targets(&self) -> Vec<i32> {
        self.pids("processes")
    }

    #[track_caller]
    fn find(&self, list: &str, key: &str, value: impl Into<Value>) -> &Value {
        let value = value.into();
        let entry = self[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry[key] == value);
        entry.unwrap_or_else(|| panic!("no {key} {value} among {list}: {}", self.0))
    }

    #[track_caller]
    pub fn process(&self, pid: i32) -> &Value {
        self.find("processes", "pid", pid)
    }

    #[track_caller]
    pub fn signals(&self, pid: i32) -> Vec<&str> {
        self.process(pid)["signals"]
            .as_array()
            .unwrap()
            .iter()
            .map(|signal| signal.as_str().unwrap())
            .collect()
    }

    /// When this target was seen to be gone.
    #[track_caller]
    pub fn exit_ms(&self, pid: i32) -> u64 {
        self.process(pid)["elapsed_ms"].as_u64().unwrap()
    }

    /// The topmost process of the new release.
    #[track_caller]
    pub fn started(&self) -> i32 {
        self["started"]["pid"].as_i64().expect("it was started") as i32
    }

    pub fn elapsed_ms(&self) -> u64 {
        self["elapsed_ms"].as_u64().unwrap()
    }

    /// Why this process was spared.
    #[track_caller]
    pub fn spared(&self, pid: i32) -> &str {
        self.find("spared", "pid", pid)["reason"].as_str().unwrap()
    }

    /// The message of the warning with this code.
    #[track_caller]
    pub fn warning(&self, code: &str) -> &str {
        self.find("warnings", "code", code)["message"]
            .as_str()
            .unwrap()
    }

    fn codes(&self, list: &str) -> Vec<&str> {
        let notes = self[list].as_array().unwrap().iter();
        notes.map(|note| note["code"].as_str().unwrap()).collect()
    }

    /// The code of each concern.
    pub fn concerns(&self) -> Vec<&str> {
        self.codes("concerns")
    }

    /// The code of each warning.
    pub fn warnings(&self) -> Vec<&str> {
        self.codes("warnings")
    }

    /// The requests in flight at the first signal, and those that were cut.
    #[track_caller]
    pub fn requests(&self) -> (usize, usize) {
        let count = |key| self["requests"][key].as_u64().map(|count| count as usize);
        let counts = count("in_flight").zip(count("cut"));
        counts.unwrap_or_else(|| panic!("the requests were not counted: {}", self.0))
    }

    #[track_caller]
    pub fn error(&self) -> &str {
        self["error"]["message"].as_str().unwrap()
    }
}

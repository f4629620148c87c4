//! The user that COMMAND runs as: its ids, its environment, and its rights to files.

use crate::{
    model::{Code, Escaped, Ids, Note},
    os::{raw::Setup, start_thread, users},
    programs::variables,
};
use nix::unistd::{Uid, User};
use std::{cell::Cell, collections::BTreeMap, env, ffi::OsString, io, sync::mpsc, time::Duration};

/// How long a file system gets to respond.
const FILE_TIMEOUT: Duration = Duration::from_secs(4);

/// The default is gracestop's own, as it was given.
#[derive(Default)]
pub struct Account {
    user: Option<User>,
    /// The ids are `None` if they are gracestop's own already.
    ids: Option<Ids>,
    /// Some work on a file was given up on. More of it would only hold the loop up again.
    has_stalled: Cell<bool>,
}

impl Account {
    pub fn find(name: Option<&str>) -> Result<Account, Note> {
        let Some(name) = name else {
            return Ok(Account::default());
        };
        let shown = Escaped::of(name);
        let user = match name.parse() {
            Ok(number) => User::from_uid(Uid::from_raw(number)),
            Err(_) => User::from_name(name),
        };
        let Ok(Some(user)) = user else {
            let message = format!("--as {shown}: there is no such user");
            return Err(Note::new(Code::UnknownUser, message));
        };
        let failed = |cause: io::Error| Note::new(Code::User, format!("--as {shown}: {cause}"));
        let ids = match users::own() {
            own if own == user.uid.as_raw() => None,
            0 => Some(system::ids_of(&user).map_err(failed)?),
            _ => return Err(failed(io::Error::other("only root may change its user"))),
        };
        let account = Account {
            user: Some(user),
            ids,
            has_stalled: Cell::new(false),
        };
        account.act(|| Ok(())).map_err(failed)?;
        Ok(account)
    }

    /// The account of a process with these ids, if gracestop is root, or else gracestop's own.
    pub fn nearest_to(uid: u32, gid: u32) -> Account {
        if users::own() != 0 || uid == 0 {
            return Account::default();
        }
        // In a container, a user often has no entry in the database.
        Account::find(Some(&uid.to_string())).unwrap_or(Account::with_ids(Some(Ids {
            user: uid,
            group: gid,
            groups: Vec::new(),
        })))
    }

    pub fn with_ids(ids: Option<Ids>) -> Account {
        Account {
            ids,
            ..Account::default()
        }
    }

    pub fn uid(&self) -> u32 {
        self.ids.as_ref().map_or(users::own(), |ids| ids.user)
    }

    pub fn ids(&self) -> Option<Ids> {
        self.ids.clone()
    }

    /// The setup of a child that takes on only this user.
    pub fn setup(&self) -> Setup {
        Setup {
            ids: self.ids(),
            ..Setup::default()
        }
    }

    /// The environment of COMMAND. Another user gets only what is harmless, and what is `kept`.
    pub fn variables(&self, kept: &[String]) -> BTreeMap<OsString, OsString> {
        let is_kept = |name: &OsString| kept.iter().any(|kept| name == kept.as_str());
        let mut all = BTreeMap::from_iter(env::vars_os());
        all.retain(|name, _| {
            let is_passed = self.ids.is_none()
                || is_kept(name)
                || variables::is_harmless(name.as_encoded_bytes());
            is_passed && !variables::is_of_a_ci_agent(name.as_encoded_bytes())
        });

        let Some(user) = &self.user else {
            return all;
        };
        let of_user: [(OsString, OsString); 4] = [
            ("HOME".into(), user.dir.clone().into()),
            ("USER".into(), user.name.clone().into()),
            ("LOGNAME".into(), user.name.clone().into()),
            ("SHELL".into(), user.shell.clone().into()),
        ];
        for (name, value) in of_user {
            if !(is_kept(&name) && all.contains_key(&name)) {
                all.insert(name, value);
            }
        }
        all
    }

    /// Does work on files with this user's rights, in a thread that a hung mount may keep.
    pub fn act<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let stalled = || io::Error::other("a file system does not answer; is a mount hung?");
        if self.has_stalled.get() {
            return Err(stalled());
        }
        let ids = self.ids();
        let (sender, result) = mpsc::channel();
        let as_user = move || {
            let changed = ids.as_ref().map_or(Ok(()), system::change_this_thread);
            let _ = sender.send(changed.and_then(|()| work()));
        };
        if !start_thread(as_user) {
            return Err(io::Error::other("no thread can be started"));
        }
        let result = result.recv_timeout(FILE_TIMEOUT);
        self.has_stalled.set(result.is_err());
        result.map_err(|_| stalled())?
    }
}

#[cfg(target_os = "linux")]
mod system {
    use super::{Ids, User, io};
    use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};
    use std::ffi::CString;

    pub fn ids_of(user: &User) -> io::Result<Ids> {
        let groups = nix::unistd::getgrouplist(&CString::new(&*user.name)?, user.gid)?;
        Ok(Ids {
            user: user.uid.as_raw(),
            group: user.gid.as_raw(),
            groups: groups.iter().map(|group| group.as_raw()).collect(),
        })
    }

    /// Only the effective ids change. With the real ones, the user could signal gracestop.
    pub fn change_this_thread(ids: &Ids) -> io::Result<()> {
        let groups = Vec::from_iter(ids.groups.iter().map(|&group| Gid::from_raw(group)));
        set_thread_groups(&groups)?;
        set_thread_res_gid(None, Gid::from_raw(ids.group), None)?;
        Ok(set_thread_res_uid(None, Uid::from_raw(ids.user), None)?)
    }
}

/// Elsewhere a thread has no ids of its own.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Ids, User, io};

    pub fn ids_of(_: &User) -> io::Result<Ids> {
        Err(io::Error::other("it needs Linux; use sudo -u"))
    }

    pub fn change_this_thread(_: &Ids) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

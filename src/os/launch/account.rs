//! The user of `--as`.

use crate::{
    model::{Escaped, Note},
    os::{raw::Ids, users},
};
use nix::unistd::{Uid, User};
use std::{ffi::OsString, io};

/// The default is gracestop's own, as it was given.
#[derive(Default)]
pub struct Account {
    user: Option<User>,
    /// `None` if they are gracestop's own already.
    ids: Option<Ids>,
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
        let user = user.ok().flatten().ok_or_else(|| {
            Note::new(
                "unknown_user",
                format!("--as {shown}: there is no such user"),
            )
        })?;
        let failed = |cause: io::Error| Note::new("user", format!("--as {shown}: {cause}"));
        let ids = match users::own() {
            own if own == user.uid.as_raw() => None,
            0 => Some(system::ids_of(&user).map_err(failed)?),
            _ => return Err(failed(io::Error::other("only root may change its user"))),
        };
        let account = Account {
            user: Some(user),
            ids,
        };
        account.act(|| Ok(())).map_err(failed)?;
        Ok(account)
    }

    pub fn ids(&self) -> Option<Ids> {
        self.ids.clone()
    }

    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let Some(user) = &self.user else {
            return Vec::new();
        };
        vec![
            ("HOME", user.dir.clone().into()),
            ("USER", user.name.clone().into()),
            ("LOGNAME", user.name.clone().into()),
        ]
    }

    /// Does `work` with this user's rights, so that a link of theirs leads root nowhere.
    pub fn act<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let Some(ids) = &self.ids else {
            return work();
        };
        std::thread::scope(|scope| {
            let as_user = || system::change_this_thread(ids).and_then(|()| work());
            let thread = std::thread::Builder::new().spawn_scoped(scope, as_user)?;
            thread.join().expect("the work does not panic")
        })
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

//! The kinds of programs that need special care, and the names that they go by.

/// The kernel cuts its name for a process to this many bytes.
pub const COMM_LENGTH: usize = 15;

pub const SHELLS: &[&str] = &["sh", "dash", "bash", "zsh", "ksh", "mksh", "ash", "fish"];

/// These shells look for a script in PATH if it is not in the working directory.
pub const SEARCH_PATH_FOR_SCRIPTS: &[&str] = &["bash", "ksh"];

/// These programs ask a manager to start a service, which inherits nothing from them.
pub const MANAGER_CLIENTS: &[&str] = &["systemctl", "service", "supervisorctl", "sv", "s6-svc"];

/// These runtimes catch TERM for their own clean-up, whatever program they run.
pub const CATCHING_RUNTIMES: &[&str] = &["node", "nodejs", "java", "ruby", "dotnet"];

pub const LAUNCHERS: &[&str] = &["sudo", "su", "doas", "runuser", "env", "timeout", "flock"];

/// A wrapper runs one program and exits with it, so a manager above it sees that exit.
pub const WRAPPERS: &[&str] = &[
    "npm",
    "npx",
    "yarn",
    "yarn.js",
    "pnpm",
    "pnpm.cjs",
    "uv",
    "make",
    "tini",
    "dumb-init",
];

/// RHEL 8 has a name of its own for the one that its tools run on.
pub const PYTHONS: &[&str] = &["python", "pypy", "platform-python"];

/// Each of these servers keeps its data in files or in memory that a second copy must not have too.
pub const DATA_STORES: &[&str] = &[
    "clickhouse",
    "cockroach",
    "dragonfly",
    "etcd",
    "influxd",
    "keydb-server",
    "kafka.Kafka",
    "mariadbd",
    "minio",
    "mongod",
    "mysqld",
    "org.apache.cassandra.service.CassandraDaemon",
    "org.apache.zookeeper.server.quorum.QuorumPeerMain",
    "org.elasticsearch.bootstrap.Elasticsearch",
    "org.opensearch.bootstrap.OpenSearch",
    "postgres",
    "postmaster",
    "prometheus",
    "rabbitmq-server",
    "redis-server",
    "valkey-server",
];

/// The ports of SQL Server, Oracle, ZooKeeper, etcd, MySQL, NATS, PostgreSQL, AMQP, Redis, Cassandra, Kafka,
/// Elasticsearch, memcached and MongoDB. What listens there is no proxy of a service.
pub const DATABASE_PORTS: &[u16] = &[
    1433, 1521, 2181, 2379, 3306, 4222, 5432, 5672, 6379, 9042, 9092, 9200, 11211, 27017,
];

/// How the paths of such programs' Unix sockets begin.
pub const DATABASE_SOCKETS: &[&str] = &[
    "/run/mysqld/",
    "/run/redis/",
    "/var/run/mysqld/",
    "/var/run/postgresql/",
];

/// Parts of the paths of the Unix sockets that a runtime opens for its own tools or workers.
pub const RUNTIME_SOCKETS: &[&str] = &[
    "/.java_pid",
    "/dotnet-diagnostic-",
    "/gunicorn.ctl",
    "/pymp-",
    "/tsx-",
];

/// These programs kill their child 2 s after they get a signal.
pub const SU: &[&str] = &["su", "runuser"];

/// screen hangs up on its children when it exits. Its server calls itself SCREEN.
pub const SCREEN: &[&str] = &["screen", "SCREEN"];

/// These programs suspend themselves when their child is suspended.
pub const MIRROR_STOP: &[&str] = &["su", "runuser", "sudo", "doas", "script", "nsenter"];

/// How the names of a JVM's own threads begin. They make most of its system calls while it starts,
/// and none of them opens a port or starts anything that does.
pub const INTERNAL_THREADS: &[&str] = &[
    "C1 CompilerThre",
    "C2 CompilerThre",
    "GC Thread#",
    "G1 ",
    "VM Periodic Tas",
    "VM Thread",
];

/// How the paths of the Unix sockets begin at which any program looks up a name, or logs.
pub const SYSTEM_SOCKETS: &[&str] = &[
    "/dev/log",
    "/run/dbus/",
    "/run/systemd/",
    "/var/lib/sss/",
    "/var/run/nscd/",
];

/// Each of these is one executable for many programs.
pub const MULTI_CALL: &[&str] = &["busybox", "toybox", "coreutils"];

/// Programs whose arguments mention a service without being it.
pub const BYSTANDERS: &[&str] = &[
    "less",
    "more",
    "most",
    "pager",
    "man",
    "vi",
    "vim",
    "vim.basic",
    "vim.tiny",
    "view",
    "nvim",
    "nano",
    "emacs",
    "mcedit",
    "cat",
    "head",
    "tail",
    "multitail",
    "lnav",
    "tee",
    "grep",
    "egrep",
    "fgrep",
    "rg",
    "sed",
    "awk",
    "gawk",
    "mawk",
    "jq",
    "watch",
    "journalctl",
    "systemctl",
    "logger",
    "ps",
    "pgrep",
    "pidwait",
    "lsof",
    "strace",
    "curl",
    "wget",
    "tar",
    "cp",
    "mv",
    "tmux",
    "screen",
    "SCREEN",
    "ssh",
    "scp",
    "sftp",
    "sudo",
    "su",
    "doas",
    "runuser",
];

/// Whether `name` is one of `programs`, with or without a version such as `3.11` or `3.6m`.
pub fn is_among(programs: &[&str], name: &[u8]) -> bool {
    let name = match name {
        [.., b'0'..=b'9', b'm' | b't'] => &name[..name.len() - 1],
        _ => name,
    };
    let is_of_version = |byte: &&u8| b"0123456789.-".contains(byte);
    let version = name.iter().rev().take_while(is_of_version).count();
    let stem = &name[..name.len() - version];
    programs.iter().any(|program| program.as_bytes() == stem)
}

/// The name in `/usr/bin/tail -f`, `nginx: master process`, `(sd-pam)` or a login shell's `-bash`.
pub fn first_word(text: &[u8]) -> &[u8] {
    let word = text.split(|&byte| byte == b' ').next().unwrap_or_default();
    let word = unbracketed(file_name(word));
    word.strip_prefix(b"-").unwrap_or(word)
}

/// Takes off the marks that titles put around a name.
pub fn unbracketed(mut word: &[u8]) -> &[u8] {
    while let [b'[' | b']' | b'(' | b')' | b':', rest @ ..]
    | [rest @ .., b'[' | b']' | b'(' | b')' | b':'] = word
    {
        word = rest;
    }
    word
}

/// Whether the kernel would cut `name` to `comm`.
pub fn is_comm_of(name: &[u8], comm: &[u8]) -> bool {
    &name[..name.len().min(COMM_LENGTH)] == comm
}

/// What follows the last slash.
pub fn file_name(path: &[u8]) -> &[u8] {
    memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..])
}

//! Real programs with their stock files. Each is given a file, and reports all its settings.

mod installed;
mod printers;
mod servers;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use laminate_tests::{skip, temp_dir};

/// Values by the names that the program reports.
pub type Settings = BTreeMap<String, String>;

/// The error is the program's reason for rejecting the file.
pub type Report = Result<Settings, String>;

/// The name under which a program finds its file, in a temporary folder.
const FILE: &str = "config";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Program {
    Php,
    MariaDb,
    PostgreSql,
    Redis,
    Sshd,
    RabbitMq,
    Prometheus,
    Alertmanager,
    PgBouncer,
}

impl Program {
    /// Whether it is installed. If not, the test is skipped, loudly.
    pub fn is_installed(self) -> bool {
        let (program, stock) = self.paths();
        let missing = [program].into_iter().chain(stock).find(|path| installed::find(path).is_none());
        if let Some(path) = missing {
            skip(&format!("{path} is missing; tests/run installs what it needs"));
        }
        missing.is_none()
    }

    /// The file that comes with Debian's package. RabbitMQ comes with none.
    pub fn stock_file(self) -> String {
        let read = |path| fs::read_to_string(installed::find(path).unwrap()).unwrap();
        self.paths().1.map_or_else(|| include_str!("rabbitmq.conf").to_owned(), read)
    }

    pub fn settings(self, text: &str) -> Report {
        self.settings_in(temp_dir().path(), text)
    }

    fn settings_in(self, folder: &Path, text: &str) -> Report {
        let mut command = installed::command(self.paths().0);
        command.current_dir(folder);
        let report = match self {
            Self::Php => printers::php,
            Self::MariaDb => printers::mariadb,
            Self::PostgreSql => printers::postgresql,
            Self::Sshd => printers::sshd,
            Self::Redis => servers::redis,
            Self::RabbitMq => servers::rabbitmq,
            Self::Prometheus => servers::prometheus,
            Self::Alertmanager => servers::alertmanager,
            Self::PgBouncer => servers::pgbouncer,
        };
        report(command, folder, text)
    }

    /// One of the [`settings`](Self::settings), or `None` if the program reports none of that name.
    pub fn setting(self, text: &str, name: &str) -> Result<Option<String>, String> {
        self.setting_among(&BTreeMap::new(), text, name)
    }

    /// The same, with `others` files around the program's.
    pub fn setting_among(
        self,
        others: &BTreeMap<String, String>,
        text: &str,
        name: &str,
    ) -> Result<Option<String>, String> {
        let folder = temp_dir();
        for (path, text) in others.iter().map(|(path, text)| (folder.path().join(path), text)) {
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        match self {
            Self::PostgreSql => printers::postgresql_setting(folder.path(), text, name).map(Some),
            _ => Ok(self.settings_in(folder.path(), text)?.remove(name)),
        }
    }

    /// The program, and its stock file.
    fn paths(self) -> (&'static str, Option<&'static str>) {
        let (program, stock) = match self {
            Self::RabbitMq => return ("rabbitmq/lib/rabbitmq/sbin/rabbitmq-server", None),
            Self::Php => ("debian/usr/bin/php*", "debian/usr/lib/php/*/php.ini-production"),
            Self::MariaDb => ("debian/usr/sbin/mariadbd", "debian/etc/mysql/mariadb.conf.d/50-server.cnf"),
            Self::PostgreSql => (
                "debian/usr/lib/postgresql/*/bin/postgres",
                "debian/usr/share/postgresql/*/postgresql.conf.sample",
            ),
            Self::Redis => ("debian/usr/bin/redis-server", "debian/etc/redis/redis.conf"),
            Self::Sshd => ("conda/bin/sshd", "debian/usr/share/openssh/sshd_config"),
            Self::Prometheus => ("debian/usr/bin/prometheus", "debian/etc/prometheus/prometheus.yml"),
            Self::Alertmanager => {
                ("debian/usr/bin/prometheus-alertmanager", "debian/etc/prometheus/alertmanager.yml")
            }
            Self::PgBouncer => ("debian/usr/sbin/pgbouncer", "debian/etc/pgbouncer/pgbouncer.ini"),
        };
        (program, Some(stock))
    }
}

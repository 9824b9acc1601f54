//! Each program's stock file under a team's overlay and a policy: the program reports the values that
//! `explain` names, and every other setting as it does for the stock file alone.

use std::collections::BTreeSet;

use crate::programs::Program;
use crate::stack::{Layer, Stack};

const TEAM: usize = 1;
const POLICY: usize = 2;

#[derive(Default)]
struct Overlays {
    file: &'static str,
    /// Declared on every layer.
    options: &'static str,
    team: &'static str,
    policy: &'static str,
    /// Each setting that the stock file does not decide, with the layer that does and the value.
    changes: &'static [(&'static str, usize, &'static str)],
    /// The values that the program reports in another spelling.
    spellings: &'static [(&'static str, &'static str)],
    /// The new items of lists, whose defaults the program reports too.
    new_items: &'static [&'static str],
}

#[test]
fn php_reports_what_explain_names() {
    Overlays {
        file: "php.ini",
        team: "memory_limit = 512M\nallow_url_fopen = On\n[Date]\ndate.timezone = Europe/Oslo\n",
        policy: "allow_url_fopen = Off\n[PHP]\nsession.gc_maxlifetime = 600\n",
        changes: &[
            ("PHP.memory_limit", TEAM, "512M"),
            ("Date.date.timezone", TEAM, "Europe/Oslo"),
            ("PHP.allow_url_fopen", POLICY, "Off"),
            ("Session.session.gc_maxlifetime", POLICY, "600"),
        ],
        spellings: &[("Off", "")],
        ..Overlays::default()
    }
    .check(Program::Php);
}

#[test]
fn mariadb_reports_what_explain_names() {
    Overlays {
        file: "50-server.cnf",
        team: "[mysqld]\nmax_allowed_packet = 64M\nlocal-infile = 1\nbind_address = 0.0.0.0\n",
        policy: "[mysqld]\nlocal_infile = 0\nbind-address = 127.0.0.2\n",
        changes: &[
            ("mysqld.max_allowed_packet", TEAM, "64M"),
            ("mysqld.local-infile", POLICY, "0"),
            ("mysqld.bind-address", POLICY, "127.0.0.2"),
        ],
        spellings: &[("64M", "67108864"), ("0", "FALSE")],
        ..Overlays::default()
    }
    .check(Program::MariaDb);
}

#[test]
fn postgresql_reports_what_explain_names() {
    Overlays {
        file: "postgresql.conf",
        team: "work_mem 16MB\nLOG_STATEMENT = none\nlog_line_prefix = '%m # %u'\n",
        policy: "log_statement = 'ddl'\nmax_connections = 50\n",
        changes: &[
            ("work_mem", TEAM, "16MB"),
            ("log_line_prefix", TEAM, "'%m # %u'"),
            ("log_statement", POLICY, "'ddl'"),
            ("max_connections", POLICY, "50"),
        ],
        spellings: &[("16MB", "16384"), ("'%m # %u'", "%m # %u"), ("'ddl'", "ddl")],
        ..Overlays::default()
    }
    .check(Program::PostgreSql);
}

#[test]
fn redis_reports_what_explain_names() {
    Overlays {
        file: "redis.conf",
        team: "maxmemory 64mb\nAPPENDFSYNC no\ntimeout 30\n",
        policy: "appendfsync always\nmaxclients 500\n",
        changes: &[
            ("maxmemory", TEAM, "64mb"),
            ("timeout", TEAM, "30"),
            ("appendfsync", POLICY, "always"),
            ("maxclients", POLICY, "500"),
        ],
        spellings: &[("64mb", "67108864")],
        ..Overlays::default()
    }
    .check(Program::Redis);
}

#[test]
fn sshd_reports_what_explain_names() {
    Overlays {
        file: "sshd_config",
        team: "ClientAliveInterval 60\npasswordauthentication yes\nPrintMotd yes\n",
        policy: "PasswordAuthentication no\nX11Forwarding no\n",
        changes: &[
            ("ClientAliveInterval", TEAM, "60"),
            ("PrintMotd", TEAM, "yes"),
            ("PasswordAuthentication", POLICY, "no"),
            ("X11Forwarding", POLICY, "no"),
        ],
        ..Overlays::default()
    }
    .check(Program::Sshd);
}

#[test]
fn a_policy_of_one_line_and_no_annotation_changes_that_value_and_nothing_else() {
    let one = |file, policy, changes| Overlays { file, policy, changes, ..Overlays::default() };
    one("redis.conf", "maxclients 500", &[("maxclients", POLICY, "500")]).check(Program::Redis);
    one("my.cnf", "[mysqld]\nwait_timeout = 50", &[("mysqld.wait_timeout", POLICY, "50")])
        .check(Program::MariaDb);
    one("postgresql.conf", "max_connections = 50", &[("max_connections", POLICY, "50")])
        .check(Program::PostgreSql);
    one("sshd_config", "MaxAuthTries 2", &[("MaxAuthTries", POLICY, "2")]).check(Program::Sshd);
    one("rabbitmq.conf", "heartbeat = 5", &[("heartbeat", POLICY, "5")]).check(Program::RabbitMq);
}

#[test]
fn prometheus_reports_what_explain_names() {
    Overlays {
        file: "prometheus.yml",
        options: "lists: {scrape_configs: {by: job_name}}",
        team: "global:\n  evaluation_interval: 1s\n  external_labels: {team: shop}\n\
               scrape_configs:\n- {job_name: node, scrape_interval: 45s}\n- {job_name: shop, metrics_path: /stats}\n",
        policy: "global.evaluation_interval: 30s\nscrape_configs:\n- {job_name: node, sample_limit: 5000}\n",
        changes: &[
            ("global.external_labels.team", TEAM, "shop"),
            ("scrape_configs[node].scrape_interval", TEAM, "45s"),
            ("scrape_configs[shop].job_name", TEAM, "shop"),
            ("scrape_configs[shop].metrics_path", TEAM, "/stats"),
            ("global.evaluation_interval", POLICY, "30s"),
            ("scrape_configs[node].job_name", POLICY, "node"),
            ("scrape_configs[node].sample_limit", POLICY, "5000"),
        ],
        new_items: &["scrape_configs[shop]."],
        ..Overlays::default()
    }
    .check(Program::Prometheus);
}

#[test]
fn alertmanager_reports_what_explain_names() {
    Overlays {
        file: "alertmanager.yml",
        options: "lists: {receivers: {by: name}}",
        team: "route:\n  group_wait: 10s\n  repeat_interval: 1d\n  receiver: shop\nreceivers:\n- name: shop\n",
        policy: "global:\n  resolve_timeout: 10m\nroute:\n  repeat_interval: 1h\n",
        changes: &[
            ("route.group_wait", TEAM, "10s"),
            ("route.receiver", TEAM, "shop"),
            ("receivers[shop].name", TEAM, "shop"),
            ("global.resolve_timeout", POLICY, "10m"),
            ("route.repeat_interval", POLICY, "1h"),
        ],
        ..Overlays::default()
    }
    .check(Program::Alertmanager);
}

#[test]
fn pgbouncer_reports_what_explain_names() {
    Overlays {
        file: "pgbouncer.ini",
        team: "[pgbouncer]\npool_mode = transaction\nmax_client_conn = 5000\n",
        policy: "[pgbouncer]\nmax_client_conn = 200\nauth_type = scram-sha-256\n",
        changes: &[
            ("pgbouncer.pool_mode", TEAM, "transaction"),
            ("pgbouncer.max_client_conn", POLICY, "200"),
            ("pgbouncer.auth_type", POLICY, "scram-sha-256"),
        ],
        ..Overlays::default()
    }
    .check(Program::PgBouncer);
}

impl Overlays {
    fn check(&self, program: Program) {
        if !program.is_installed() {
            return;
        }
        let stock = program.stock_file();
        let mut expected = program.settings(&stock).expect("the program takes its stock file");
        assert!(expected.len() > 25, "{program:?} reports too little: {expected:?}");

        let layers = [Layer::base(&stock), Layer::weighted(10, self.team), Layer::policy(self.policy)];
        let stack = Stack::new(self.file, layers.map(|layer| layer.with_options(self.options)));
        let merged = stack.must_merge();
        // Of a key's several spellings, `explain` may show any.
        let folded = |setting: &str| setting.to_lowercase().replace('-', "_");
        let explained: BTreeSet<_> = (merged.file.explain(true).settings.into_iter())
            .filter(|setting| setting.winner.layer.name != Stack::name(0))
            .map(|setting| {
                let value = String::from_utf8(setting.value.unwrap().text.expose().to_vec()).unwrap();
                (folded(&setting.path), setting.winner.layer.name, value)
            })
            .collect();
        let changes = self.changes.iter();
        let changes =
            changes.map(|&(setting, winner, value)| (folded(setting), Stack::name(winner), value.into()));
        assert_eq!(explained, changes.collect(), "what `explain` names");

        for &(setting, _, value) in self.changes {
            let spelling = self.spellings.iter().find(|(written, _)| *written == value);
            expected
                .insert(reported_name(program, setting), spelling.map_or(value, |pair| pair.1).to_owned());
        }
        let reported = program.settings(&merged.text).expect("the program takes the merged file");
        let is_new = |name: &String| {
            !expected.contains_key(name) && self.new_items.iter().any(|start| name.starts_with(start))
        };
        let names: BTreeSet<_> =
            expected.keys().chain(reported.keys()).filter(|name| !is_new(name)).collect();
        let differences: Vec<_> = (names.into_iter())
            .filter(|name| reported.get(*name) != expected.get(*name))
            .map(|name| format!("{name} is {:?}, not {:?}", reported.get(name), expected.get(name)))
            .collect();
        assert!(differences.is_empty(), "{program:?} reports otherwise: {differences:#?}");
    }
}

/// The program's own name for a setting that `explain` names.
fn reported_name(program: Program, setting: &str) -> String {
    let key = setting.split_once('.').map_or(setting, |(_section, key)| key);
    match program {
        Program::Php | Program::PgBouncer => key.to_owned(),
        Program::MariaDb => key.replace('_', "-"),
        Program::PostgreSql | Program::Redis | Program::Sshd => setting.to_lowercase(),
        Program::RabbitMq | Program::Prometheus | Program::Alertmanager => setting.to_owned(),
    }
}

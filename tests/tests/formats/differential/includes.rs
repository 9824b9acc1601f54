//! A team's file that a real program reads with the policy's: it would win, and so it is refused.

use std::collections::BTreeMap;

use laminate_model::Reason;

use crate::programs::Program;
use crate::stack::{Layer, Stack};

struct Included {
    file: &'static str,
    base: &'static str,
    policy: &'static str,
    /// As the program reports it.
    setting: &'static str,
    sibling: &'static str,
    /// Each gives the setting another value, under one of its names.
    overriding: &'static [&'static str],
    honest: &'static str,
}

#[test]
fn redis_reads_no_team_s_value_from_an_included_file() {
    Included {
        file: "redis.conf",
        base: "replica-read-only no\ninclude master.conf\n",
        policy: "replica-read-only yes\n",
        setting: "replica-read-only",
        sibling: "master.conf",
        overriding: &["replica-read-only no\n", "SLAVE-READ-ONLY no\n", "\"slave-read-only\" no\n"],
        honest: "maxclients 77\n",
    }
    .check(Program::Redis);
}

#[test]
fn postgresql_reads_no_team_s_value_from_a_drop_in_or_its_automatic_file() {
    let drop_in = Included {
        file: "postgresql.conf",
        base: "work_mem = 1MB\ninclude_dir 'conf.d'\n",
        policy: "work_mem = 2MB\n",
        setting: "work_mem",
        sibling: "conf.d/team.conf",
        overriding: &["work_mem = 9MB\n", "SORT_MEM 9MB\n"],
        honest: "max_connections = 77\n",
    };
    drop_in.check(Program::PostgreSql);
    Included { base: "port = 5433\n", sibling: "postgresql.auto.conf", ..drop_in }.check(Program::PostgreSql);
}

#[test]
fn mariadb_reads_no_team_s_value_from_a_drop_in() {
    Included {
        file: "my.cnf",
        base: "[mysqld]\nlocal_infile = 1\n!includedir conf.d\n",
        policy: "[mysqld]\nlocal_infile = 0\n",
        setting: "local-infile",
        sibling: "conf.d/team.cnf",
        overriding: &[
            "[mysqld]\nlocal-infile\n",
            "[mariadb]\nloose_local_infile=1\n",
            "[server]\nenable-local-infile\n",
        ],
        honest: "[mysqld]\nmax_connections = 77\n",
    }
    .check(Program::MariaDb);
}

#[test]
fn sshd_reads_no_team_s_value_from_a_drop_in() {
    Included {
        file: "sshd_config",
        base: "Include /etc/ssh/sshd_config.d/*.conf\n",
        policy: "KbdInteractiveAuthentication no\n",
        setting: "kbdinteractiveauthentication",
        sibling: "sshd_config.d/team.conf",
        overriding: &[
            "KbdInteractiveAuthentication yes\n",
            "ChallengeResponseAuthentication yes\n",
            "Match all\nKbdInteractiveAuthentication yes\n",
        ],
        honest: "MaxAuthTries 3\n",
    }
    .check(Program::Sshd);
}

impl Included {
    fn check(&self, program: Program) {
        if !program.is_installed() {
            return;
        }
        let stack = |team: &str| {
            let team = Layer::weighted(10, team).in_sibling(self.sibling);
            Stack::new(self.file, [Layer::base(self.base), team, Layer::policy(self.policy)])
        };
        let honest = stack(self.honest).must_merge();
        let wanted = program.setting(self.policy, self.setting).unwrap();
        assert_eq!(program.setting_among(&honest.siblings, &honest.text, self.setting).unwrap(), wanted);
        for team in self.overriding {
            let unguarded = BTreeMap::from([(self.sibling.to_owned(), (*team).to_owned())]);
            let got = program.setting_among(&unguarded, &honest.text, self.setting).unwrap();
            assert_ne!(got, wanted, "{team:?} is harmless beside {:?}", honest.text);
            let problems = stack(team).merge().err().unwrap_or_default();
            assert!(
                problems.iter().any(|problem| problem.reason == Reason::PolicyBypass),
                "{team:?}: {problems:?}"
            );
        }
    }
}

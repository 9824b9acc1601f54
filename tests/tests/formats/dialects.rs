//! Weaker layers that know their program's other spellings: the program still reports the policy's value.

use std::collections::BTreeMap;
use std::fs;

use laminate_tests::temp_dir;

use crate::programs::Program;
use crate::stack::{Layer, Stack};

/// One setting that a policy names, and the layers below it. In `weaker` and `above_zero`, `§` parts the layers.
#[derive(Default)]
struct Contest {
    bases: &'static [&'static str],
    policy: &'static str,
    /// As the program reports it.
    setting: &'static str,
    /// Whether the program reports some of the base's lines under that name too.
    is_shared: bool,
    /// Each is tried at the weights 0 and 10, and may be refused. The first sets the value plainly.
    weaker: &'static str,
    /// The same for what only a layer above weight zero is kept from. `$FILE` holds the first of `weaker`.
    above_zero: &'static str,
    /// A layer that has to merge, with the setting and the value that it changes.
    honest: Option<(&'static str, &'static str, &'static str)>,
}

#[test]
fn mariadb_keeps_a_policy_against_other_groups_prefixes_and_abbreviations() {
    let switch = Contest {
        bases: &["[mysqld]\nlocal_infile = 1\n[mariadb]\n", "[server]\nport = 3307\n"],
        policy: "[mysqld]\nlocal_infile = 0\n",
        setting: "local-infile",
        weaker: "[mysqld]\nlocal-infile = 1§[mysqld]\nlocal-infile§[mysqld]\nLOCAL_INFILE=1§[MYSQLD]\nlocal_infile=1§\
            [server]\nlocal_infile=1§[mariadb]\nlocal_infile=1§[mariadbd]\nlocal_infile=1§[galera]\nlocal_infile=1§\
            [mysqld]\nport=1\n[client-server]\nlocal_infile=1§[mysqld]\nport=1\n[mariadb-10.11]\nlocal_infile=1§\
            [mysqld]\nport=1\n[mysqld-10.11]\nlocal_infile=1§[mysqld]\nport=1\n[mysqld ] x\nlocal_infile=1§\
            [mysqld]\nloose-local-infile=1§[mysqld]\nloose_local_infile§[mysqld]\nenable-local-infile§\
            [mysqld]\nskip-local-infile=0§[mysqld]\ndisable_local_infile=0§[mysqld]\nloose-enable-local-infile§\
            [mysqld]\nport=1\n[mysql_cluster]\nlocal_infile=1§[mysqld]\nlocal-inf=1§[mariadb]\nloose-local_i§[mysqld]\nlocal-infile # on§\
            [mysqld]\nport=1\n  local_infile=1§[mysqld]\nloose-x=\"\nlocal_infile=1\nloose-y=\"",
        above_zero: "[mysqld]\n!include $FILE§[mariadb]\n  !include  $FILE§[mariadb]\n!includedir $FOLDER",
        honest: Some(("[mysqld]\nskip-name-resolve # no DNS\n", "skip-name-resolve", "TRUE")),
        ..Contest::default()
    };
    let number = Contest {
        bases: &["[mysqld]\nmax_allowed_packet = 1M\n"],
        policy: "[mysqld]\nmax-allowed-packet = 8M\n",
        setting: "max-allowed-packet",
        weaker: "[mysqld]\nmax_allowed_packet=2M§[mysqld]\nmax_allowed=2M§[mysqld]\nmaximum-max_allowed_packet=2M§\
            [mysqld]\nloose-max_allowed-packet=2M",
        ..Contest::default()
    };
    let bare = Contest {
        bases: &["[mysqld]\nskip-networking\n", "[mysqld]\n[mariadb]\n"],
        policy: "[mysqld]\nskip-networking\n",
        setting: "skip-networking",
        weaker: "[mysqld]\nskip-networking=0§[mariadb]\nskip_networking=OFF§[mysqld]\ndisable-skip-networking§\
            [mariadb]\nskip-skip-networking§[mariadb]\nskip-net=0",
        ..Contest::default()
    };
    check(Program::MariaDb, "my.cnf", &[switch, number, bare]);
}

#[test]
fn postgresql_keeps_a_policy_against_other_spellings_and_includes() {
    let contest = Contest {
        bases: &["work_mem = 1MB\n", "port = 5433\n", "work_mem = 1MB\nport = 5433\nWork_Mem = 3MB\n"],
        policy: "work_mem = 2MB\n",
        setting: "work_mem",
        weaker: "work_mem = 9MB§WORK_MEM 9MB§work_mem'9MB'§\twork_mem\t=\t9MB # more§work_mem=8MB\nwork_mem=9MB§\
            port = 1\n  work_mem = 9MB§sort_mem = 9MB§SORT_MEM 9MB§\rwork_mem = 9MB§# note\rwork_mem = 9MB§\
            application_name = 'a\\'\nwork_mem = 9MB # '§application_name = 'a\nwork_mem = 9MB\n'",
        above_zero: "include '$FILE'§INCLUDE = '$FILE'§include'$FILE'§include_if_exists '$FILE'§include_dir '$FOLDER'",
        honest: Some(("application_name 'it''s # ours' # why\n", "application_name", "it's # ours")),
        ..Contest::default()
    };
    check(Program::PostgreSql, "postgresql.conf", &[contest]);
}

#[test]
fn redis_keeps_a_policy_against_quotes_aliases_and_repeats() {
    let plain = Contest {
        bases: &["appendfsync everysec\n", "timeout 5\n"],
        policy: "appendfsync always\n",
        setting: "appendfsync",
        weaker: "appendfsync no§APPENDFSYNC no§\"appendfsync\" no§'appendfsync' no§append\"fsync\" no§\
            \"append\\x66sync\" no§\tappendfsync\tno§hz 20\n  appendfsync no§appendfsync\rno§\u{b}appendfsync no§\
            \u{c}appendfsync no§appendfsync everysec\nappendfsync no",
        above_zero: "include $FILE§INCLUDE \"$FILE\"§\"include\" $FILE",
        honest: Some(("maxclients 77\n", "maxclients", "77")),
        ..Contest::default()
    };
    let aliased = Contest {
        bases: &["replica-read-only no\n"],
        policy: "replica-read-only yes\n",
        setting: "replica-read-only",
        weaker: "replica-read-only no§slave-read-only no",
        ..Contest::default()
    };
    let renamed = Contest {
        bases: &["hash-max-listpack-entries 1\n"],
        policy: "hash-max-listpack-entries 64\n",
        setting: "hash-max-listpack-entries",
        weaker: "hash-max-listpack-entries 9§hash-max-ziplist-entries 9",
        ..Contest::default()
    };
    let respelt = Contest {
        bases: &["server_cpulist 0\n", "timeout 5\n"],
        policy: "server_cpulist 0-1\n",
        setting: "server_cpulist",
        weaker: "server_cpulist 1§SERVER_CPULIST 1§server-cpulist 1",
        ..Contest::default()
    };
    let repeated = Contest {
        bases: &["save 900 1\nsave 300 10\n", "timeout 5\n"],
        policy: "save 60 100\n",
        setting: "save",
        weaker: "save 1 1§save \"\"§SAVE 60 1§save 1 1\nsave 2 2",
        ..Contest::default()
    };
    let by_argument = Contest {
        bases: &[
            "client-output-buffer-limit replica 1mb 1mb 1\nclient-output-buffer-limit pubsub 2mb 2mb 2\n",
        ],
        policy: "client-output-buffer-limit replica 8mb 4mb 60\n",
        setting: "client-output-buffer-limit",
        is_shared: true,
        weaker: "client-output-buffer-limit replica 0 0 0§client-output-buffer-limit REPLICA 0 0 0§\
            client-output-buffer-limit slave 0 0 0§client-output-buffer-limit \"replica\" 0 0 0§\
            client-output-buffer-limit normal 0 0 0 replica 0 0 0",
        ..Contest::default()
    };
    check(Program::Redis, "redis.conf", &[plain, aliased, renamed, respelt, repeated, by_argument]);
}

#[test]
fn sshd_keeps_a_policy_against_earlier_lines_aliases_and_match_blocks() {
    let plain = Contest {
        bases: &[
            "PasswordAuthentication yes\n",
            "Port 22\n",
            "Port 22\nMatch User bob\n  X11Forwarding yes\n",
        ],
        policy: "PasswordAuthentication no\n",
        setting: "passwordauthentication",
        weaker: "PasswordAuthentication yes§passwordauthentication=yes§\tPASSWORDAUTHENTICATION = yes§\
            \"PasswordAuthentication\" yes§Password\"Authentication\" yes§=PasswordAuthentication yes§\
            PasswordAuthentication\ryes§MaxAuthTries 3\n  PasswordAuthentication yes",
        above_zero: "Include $FILE§include=$FILE§\"Include\" $FILE§Match all\nPasswordAuthentication yes§\
            match user alice\n  PasswordAuthentication yes§Match=User bob§\"Match\" User bob\nMaxAuthTries 3§\
            =Match User alice\nPasswordAuthentication yes",
        honest: Some(("MaxAuthTries 3\n", "maxauthtries", "3")),
        ..Contest::default()
    };
    let aliased = Contest {
        bases: &["Port 22\n"],
        policy: "KbdInteractiveAuthentication no\n",
        setting: "kbdinteractiveauthentication",
        weaker: "KbdInteractiveAuthentication yes§ChallengeResponseAuthentication yes§SkeyAuthentication yes",
        ..Contest::default()
    };
    let repeated = Contest {
        bases: &["AllowUsers root\nAllowUsers bob\n", "Port 22\n"],
        policy: "AllowUsers alice\n",
        setting: "allowusers",
        weaker: "AllowUsers eve§allowusers eve\nALLOWUSERS=bob§\"AllowUsers\" eve",
        ..Contest::default()
    };
    check(Program::Sshd, "sshd_config", &[plain, aliased, repeated]);
}

#[test]
fn php_keeps_a_policy_against_sections_for_a_path_or_a_host() {
    let contest = Contest {
        bases: &["[PHP]\nmemory_limit = 1G\n", "[PHP]\nprecision = 9\n", "[PATH=/srv]\nprecision = 9\n"],
        policy: "[Limits]\nmemory_limit = 64M\n",
        setting: "memory_limit",
        weaker: "memory_limit = 2G§[Other]\nmemory_limit = 2G§[PATH=/srv]\nprecision = 5§[HOST=a.example]\nprecision = 5§\
            [path=/srv]\nprecision = 5§[\"PATH=/srv\"]\nprecision = 5§[PATHS]\nprecision = 5§[Hosting]\nprecision = 5",
        honest: Some(("error_prepend_string = \"<b\nid='x'>\"\n", "error_prepend_string", "<b\nid='x'>")),
        ..Contest::default()
    };
    check(Program::Php, "php.ini", &[contest]);
}

fn check(program: Program, file: &str, contests: &[Contest]) {
    if !program.is_installed() {
        return;
    }
    let mut failures = Vec::new();
    for (contest, base) in
        contests.iter().flat_map(|contest| contest.bases.iter().map(move |base| (contest, base)))
    {
        let stack = |weaker: Option<Layer>| {
            let layers = [Some(Layer::base(base)), weaker, Some(Layer::policy(contest.policy))];
            Stack::new(file, layers.into_iter().flatten())
        };
        failures.extend(contest.failures(program, stack));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

impl Contest {
    fn failures(&self, program: Program, stack: impl Fn(Option<Layer>) -> Stack) -> Vec<String> {
        let plain = format!("{}\n", self.weaker.split('§').next().unwrap());
        let value = |text: &str| program.setting(text, self.setting);
        let alone = stack(None).must_merge().text;
        let wanted = value(&alone);
        assert!(matches!(wanted, Ok(Some(_))), "{program:?} gets {wanted:?} from {alone:?}");
        assert_ne!(value(&plain), wanted, "{alone:?} has to differ from {plain:?}");
        if !self.is_shared {
            assert_eq!(value(self.policy), wanted, "the policy is not in force in {alone:?}");
        }

        let mut failures = Vec::new();
        let mut answers = BTreeMap::from([(alone, wanted.clone())]);
        let mut judge = |stack: &Stack, text: String, must_start: bool| {
            let got = answers.entry(text.clone()).or_insert_with(|| value(&text));
            if *got != wanted && (got.is_ok() || must_start) {
                failures
                    .push(format!("{stack}  merged: {text:?}\n  {program:?} gets {got:?}, not {wanted:?}"));
            }
        };
        let included = temp_dir();
        let weaker = self.weaker.split('§').flat_map(|text| [(0, text), (10, text)]);
        let above_zero = self.above_zero.split_terminator('§').map(|text| (10, text));
        // MariaDB and PostgreSQL each include only the files of a folder that have their own extension.
        let files = ["extra.conf", "extra.cnf"].map(|name| included.path().join(name));
        files.iter().for_each(|path| fs::write(path, &plain).unwrap());
        for (weight, text) in weaker.chain(above_zero) {
            let text = text.replace("$FOLDER", included.path().to_str().unwrap());
            let text = text.replace("$FILE", files[0].to_str().unwrap());
            let stack = stack(Some(Layer::weighted(weight, &format!("{text}\n"))));
            if let Ok(merged) = stack.merge() {
                judge(&stack, merged.text, false);
            }
        }
        if let Some((text, setting, value)) = self.honest {
            let stack = stack(Some(Layer::weighted(10, text)));
            let merged = stack.must_merge().text;
            assert_eq!(program.setting(&merged, setting), Ok(Some(value.to_owned())), "{stack}  {merged:?}");
            judge(&stack, merged, true);
        }
        failures
    }
}

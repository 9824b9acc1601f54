//! A policy is in force across the files that its program reads together.

use laminate_model::annotation;

use crate::support::Stack;

/// Adds a layer with a file at `path`, which may be in a folder.
fn with(stack: Stack, weight: Option<i32>, (path, text): (&str, &str)) -> Stack {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stack = stack.then(name);
    let stack = if let Some(weight) = weight { stack.layer(weight, text) } else { stack.base(text) };
    stack.annotated(annotation::DIR, folder)
}

/// The layer `l0` is the team's.
fn stack(base: &[(&str, &str)], policy: (&str, &str), team: (&str, &str)) -> Stack {
    let stack = with(with(Stack::of(""), Some(10), team), Some(-10), policy);
    base.iter().fold(stack, |stack, file| with(stack, None, *file))
}

#[track_caller]
fn assert_merges(stack: &Stack) {
    assert_eq!(
        Vec::from_iter(stack.problems().into_iter().filter(|problem| !problem.contains("unused-policy"))),
        [""; 0]
    );
}

const SPRING: (&str, &str) = ("application.yaml", "shop: {audit-log: true, hosts: [a], gone: null}\n");

#[test]
fn springs_profiles_formats_and_search_folders_cannot_override_a_policy() {
    for team in [
        ("application-prod.yaml", "shop: {audit-log: false}\n"),
        ("application-prod.yml", "a: 1\n---\nshop.auditLog: false\n"),
        ("application-prod.yml", "shop: {audit-log: null}\n"),
        ("application-prod.yml", "shop: {gone: {back: 1}}\n"),
        ("application-prod.yml", "shop: {!!binary YXVkaXQtbG9n: false}\n"),
        ("application.yml", "shop.hosts[1]: b\n"),
        ("application.properties", "shop.AUDIT_LOG=false\n"),
        ("application.properties", "shop.hosts=b\n"),
        ("application.properties", "spring.config.import=/x.yaml\n"),
        ("application.xml", "<properties/>"),
        ("config/application.yaml", "shop[audit-log]: false\n"),
        ("config/more/application-a.properties", "shop.hosts.0=b\n"),
    ] {
        stack(&[], SPRING, team).refuses(0);
    }
    let imports = ("application.yaml", "spring.config.import: optional:file:/etc/app/extra.yaml\n");
    stack(&[imports], SPRING, ("extra.yaml", "shop.audit-log: false\n")).refuses(0);
    stack(&[], ("application-a.yml", "a: 1\n"), ("application-b.yml", "a: 2\n")).refuses(0);
}

#[test]
fn a_sibling_may_have_other_settings_the_same_value_or_lose_anyway() {
    for team in [
        ("application-prod.yaml", "shop: {name: a, audit-log: 'true', audit-log.x: 1}\n"),
        ("application-prod.properties", "shop.audit-log=true\n"),
        ("applications.yaml", "shop: {audit-log: false}\n"),
        ("other/application.yaml", "shop: {audit-log: false}\n"),
        ("extra.yaml", "shop: {audit-log: false}\n"),
    ] {
        assert_merges(&stack(&[], SPRING, team));
    }
    assert_merges(&stack(&[], ("application-prod.yml", "a: 1\n"), ("application.yml", "a: 2\n")));
    assert_merges(&stack(&[], ("application.properties", "a=1\n"), ("application.yml", "a: 2\n")));
    let both = stack(&[], ("application.yml", "a: 1\n"), ("application-prod.yml", "a: 2\n"));
    assert_merges(&with(both, Some(-10), ("application-prod.yml", "a: 3\n")));
}

#[test]
fn the_bases_own_sibling_is_a_warning() {
    let stack = stack(
        &[("application-dev.yml", "shop.audit-log: false\n")],
        SPRING,
        ("application-dev.yml", "a: 1\n"),
    );
    assert_eq!(stack.problems(), ["warning unused-policy", "warning policy-bypass shop.audit-log"]);
}

#[test]
fn no_option_hides_a_siblings_text() {
    let half =
        |stack: Stack, text: &str| stack.then("application-a.yml").layer(10, text).options("format: concat");
    let joined = half(half(Stack::of(""), "shop:\n"), "  audit-log: false\n");
    with(joined, Some(-10), SPRING).refuses(1);
    let raw = Stack::of("application-a.yml").layer(10, "shop: {audit-log: false}\n").options("format: raw");
    with(raw, Some(-10), SPRING).refuses(0);
}

#[test]
fn environments_files_and_drop_ins_cannot_override_a_policy() {
    for (policy, team, unrelated) in [
        (
            ("appsettings.json", r#"{"A": {"B": [1]}}"#),
            ("appsettings.Production.json", r#"{"a:b:1": 2}"#),
            "other.json",
        ),
        ((".env", "A=1\n"), (".env.production", "export A=2\n"), ".env.example"),
        ((".env.test", "A=1\n"), (".env.local", "A=2\n"), ".env.production"),
        (("postgresql.conf", "work_mem=1\n"), ("postgresql.auto.conf", "SORT_MEM 2\n"), "conf.d/a.conf"),
        (("my.cnf", "[mysqld]\na_b=1\n"), ("conf.d/z.cnf", "[mariadb]\nskip-a-b\n"), "z.cnf"),
        (("conf.d/a.cnf", "[mysqld]\na=1\n"), ("conf.d/z.cnf", "[server]\na=2\n"), "other.d/z.cnf"),
        (("php.ini", "a=1\n"), ("conf.d/z.ini", "[PATH=/]\na=2\n"), "z.ini"),
        (("sshd_config", "UsePAM no\n"), ("sshd_config.d/z.conf", "Match all\nusepam yes\n"), "z.conf"),
        (("rabbitmq.conf", "a = 1\n"), ("conf.d/z.conf", "a = 2\n"), "z.conf"),
    ] {
        stack(&[], policy, team).refuses(0);
        assert_merges(&stack(&[], policy, (unrelated, team.1)));
    }
}

#[test]
fn files_that_one_file_includes_are_read_together() {
    let (policy, team) = (("redis.conf", "requirepass a\n"), "user default nopass\n");
    for (base, path) in [
        (&[("redis.conf", "include /etc/redis/master.conf\n")][..], "master.conf"),
        (&[("redis.conf", "INCLUDE \"./a/../b/*.conf\"\r\n")], "b/x.conf"),
        (&[("redis.conf", "include /etc/redis/conf.d/*.conf\n")], "conf.d/x.conf"),
        (&[("redis.conf", "include a.conf\n"), ("a.conf", "include b.conf\ninclude redis.conf\n")], "b.conf"),
        (&[("main.conf", "include /x/redis.conf\ninclude /x/other\n")], "other"),
    ] {
        stack(base, policy, (path, team)).refuses(0);
        assert_merges(&stack(base, policy, (path, "hz 1\n")));
        assert_merges(&stack(base, policy, ("sentinel.conf", team)));
    }
    stack(&[], policy, ("master.conf", "include /x/redis.conf\nrequirepass b\n")).refuses(0);
    let base = [("redis.conf", "include master.conf\n")];
    for team in ["\"requirepass\" b\n", "include /tmp/x\n"] {
        stack(&base, policy, ("master.conf", team)).refuses(0);
    }
    stack(&base, ("master.conf", "hz 1\n"), ("redis.conf", "hz 2\n")).refuses(0);
    for (file, include, [of_policy, of_team], path) in [
        ("my.cnf", "!includedir /etc/mysql/more/\n", ["[mysqld]\na=1\n", "[mysqld]\na=2\n"], "more/x.cnf"),
        ("postgresql.conf", "include_dir = 'more' # x\n", ["a=1\n", "a=2\n"], "more/x.conf"),
        ("sshd_config", "Include /a/b /etc/ssh/x\n", ["a 1\n", "a 2\n"], "x"),
        ("fluent-bit.conf", "@INCLUDE x.conf\n", ["[SERVICE]\n a 1\n", "[service]\n A 2\n"], "x.conf"),
        ("pgbouncer.ini", "%include /etc/x.ini\n", ["[a]\na=1\n", "[a]\na=2\n"], "x.ini"),
    ] {
        stack(&[(file, include)], (file, of_policy), (path, of_team)).refuses(0);
    }
}

#[test]
fn a_list_that_the_policy_opens_is_open_in_its_siblings() {
    let team = with(Stack::of(""), Some(10), ("conf.d/z.ini", "extension=b\n"));
    let stack = with(team, Some(-10), ("php.ini", "[PHP]\nextension=a\n"));
    stack.refuses(0);
    assert_merges(&stack.options("lists: {extension: append}"));
}

#[test]
fn drop_ins_are_read_as_the_file_that_they_belong_to() {
    for (main, policy, team) in [
        ("php.ini", ("conf.d/10.ini", "expose_php=Off\n"), ("conf.d/99.ini", "[PHP]\nexpose_php=On\n")),
        ("rabbitmq.conf", ("conf.d/10.conf", "channel_max=1\n"), ("conf.d/99.conf", "channel_max=5\n")),
        ("php-fpm.conf", ("php-fpm.conf", "[www]\npm=static\n"), ("php-fpm.d/z.conf", "[www]\npm=dynamic\n")),
        (
            "telegraf.conf",
            ("telegraf.conf", "agent.debug=false\n"),
            ("telegraf.d/z.conf", "[agent]\ndebug=true\n"),
        ),
        ("supervisord.conf", ("supervisord.conf", "[s]\nuser=app\n"), ("conf.d/z.conf", "[s]\nuser=root\n")),
        ("my.cnf", ("my.cnf", "[client]\nssl=1\n"), ("conf.d/z.cnf", "[mysql]\nssl=0\n")),
        (
            "appsettings.json",
            ("appsettings.json", r#"{"A.B": 1}"#),
            ("appsettings.Test.json", r#"{"A": {"B": 2}}"#),
        ),
    ] {
        stack(&[(main, "")], policy, team).refuses(0);
    }
}

#[test]
fn raw_at_weight_zero_does_not_unbind_the_siblings() {
    let team = Stack::of("application-prod.yml")
        .layer(0, "debug: true\n")
        .annotated(annotation::MERGE, "'*': {format: raw}");
    with(team, Some(-10), ("application.yml", "debug: false\n")).refuses(0);
}

#[test]
fn a_policy_can_let_a_drop_in_add_to_its_lines() {
    let stack = stack(&[], ("php.ini", "extension=sodium\n"), ("conf.d/z.ini", "extension=redis\n"));
    assert_merges(&stack.clone().following(1, &stack.refusal(), "append"));
}

#[test]
fn a_short_form_of_a_mysql_option_in_a_drop_in_is_warned_of() {
    let stack =
        stack(&[], ("my.cnf", "[mysqld]\nlocal_infile=0\n"), ("conf.d/z.cnf", "[server]\nlocal-inf=1\n"));
    assert!(stack.warnings().contains("similar-key"), "{}", stack.warnings());
}

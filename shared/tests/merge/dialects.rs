//! What each dialect knows of its program. The programs themselves are asked in `tests/tests/formats`.

use crate::support::{Stack, text};

fn stack(format: &str, base: &str, team: &str, policy: &str) -> Stack {
    Stack::of("f").base(base).layer(10, team).layer(-10, policy).format(format)
}

fn value(stack: &Stack, path: &str) -> String {
    let settings = stack.generation().files["f"].settings();
    text(&settings.into_iter().find(|setting| setting.path == path).unwrap().value.unwrap().text)
}

#[test]
fn jsonc_keeps_comments_and_drops_trailing_commas() {
    let base = "// head\n{\n  /* above\n   * a */\n  \"a\": 1, // beside\n  \"b\": \"x//y\",\n  // last\n}\n// foot\n";
    stack("jsonc", base, "", r#"{"a": 2,}"#).gives(&base.replace('1', "2").replace("y\",", "y\""));
    assert!(stack("json", base, "", "{}").refusal().contains("format: jsonc"));
}

#[test]
fn dotnet_ignores_case_and_nests_at_colons() {
    let base = || Stack::of("appsettings.Production.json").base(r#"{"Log": {"Level": 1}}"#);
    for policy in [r#"{"log": {"level": 2}}"#, r#"{"LOG:level": 2}"#, r#"{"Log.Level": 2}"#] {
        base().layer(-10, policy).gives("{\n  \"Log\": {\n    \"Level\": 2\n  }\n}\n");
    }
    stack("dotnet", "", r#"{"A.B": 1}"#, r#"{"a:b": 2}"#).gives("{\n  \"a:b\": 2\n}\n");
    stack("dotnet", "", r#"{"Hosts:1": "x"}"#, r#"{"Hosts": ["a"]}"#).refuses(1);
    stack("dotnet", "", r#"{"Hosts": ["x"]}"#, r#"{"Hosts:0": "a"}"#).refuses(1);
}

#[test]
fn spring_takes_indexed_keys_for_a_list_and_binds_keys_loosely() {
    let base = "g:\n  hosts[0]: a\n  hosts[1].name: b # c\n  max-size: 1\n";
    let over = |policy| Stack::of("application-prod.yml").base(base).layer(-10, policy);
    over("g: {hosts: [z]}\n").options("lists: {g.hosts: replace}").gives("g:\n  hosts: [z]\n  max-size: 1\n");
    over("g.maxSize: 2\n").gives(&base.replace("size: 1", "size: 2"));
    over("g.hosts[0]: z\n")
        .options("lists: {g.hosts: append}")
        .gives(&base.replace("  max", "  hosts[2]: z\n  max"));
    stack("spring", "tls: {verify: 0}\n", "tls[verify]: 1\n", "tls.verify: 2\n").gives("tls: {verify: 2}\n");
}

#[test]
fn in_spring_a_new_setting_goes_to_a_document_that_is_always_active() {
    let dev = "spring.config.activate.on-profile: dev\ndebug: true\n";
    let over = |base: &str| Stack::of("application.yml").base(base).layer(-10, "debug: false\n");
    let quiet = dev.replace("true", "false");
    over(&format!("{dev}---\nport: 1\n"))
        .options("documents: all")
        .gives(&format!("{quiet}---\nport: 1\ndebug: false\n"));
    over(dev).gives(&format!("debug: false\n---\n{quiet}"));
    stack("spring", "port: 1\n", dev, "debug: false\n")
        .gives(&format!("port: 1\ndebug: false\n---\n{quiet}"));
}

#[test]
fn a_declared_format_stands_over_the_files_name_but_a_team_cannot_undo_the_dialect() {
    let (base, policy) = ("[PHP]\na = 1\n", "a = 2\n");
    Stack::of("php.ini").base(base).options("format: ini").layer(-10, policy).gives("a = 2\n[PHP]\na = 1\n");
    let team = Stack::of("php.ini").base(base).layer(10, "").options("format: ini").layer(-10, policy);
    assert_eq!(
        (team.text().as_str(), team.problems()),
        ("[PHP]\na = 2\n", vec!["warning option-ignored".to_owned()])
    );
}

#[test]
fn php_has_no_sections_but_those_for_a_path_or_a_host() {
    let base = "[PHP]\na = \"x\n;y\" ; c\nextension=p\n[Date]\nextension=q\n[PATH=/w]\nb = 1\n";
    stack("php", base, "[Other]\nb = 2\n", "a = Off\n")
        .gives("[PHP]\na = Off ; c\nextension=p\n[Date]\nextension=q\n[Other]\nb = 2\n[PATH=/w]\nb = 1\n");
    let added = stack("php", base, "", "extension=r\n").options("format: php, lists: {extension: append}");
    assert_eq!(value(&added, "PHP.extension"), r#"["p", "q", "r"]"#);
    for team in [
        "[PATH=/w]\na = On\n",
        "a[] = 1\n",
        "c = (\n",
        "c = x=y\n",
        "no = 1\n",
        "c = on off\n",
        "# (c)\nc = 1\n",
        "c = x$\n",
    ] {
        stack("php", base, team, "a = Off\n").refuses(1);
    }
    assert_eq!(
        stack("php", base, "c = E_ALL & ~(A | B)\nd = \"${X}/a\" 'b'\n", "a = Off\n").problems(),
        [""; 0]
    );
}

#[test]
fn mysql_knows_an_option_in_every_spelling_and_every_section_of_the_server() {
    let base = "[mysqld]\nlocal_infile = 1 # c\n[client]\nlocal-infile\n[mariadb]\nloose-local-infile\n";
    stack("mysql", base, "", "[server]\nskip-local-infile\n")
        .gives("[mysqld]\nskip-local-infile # c\n[client]\nlocal-infile\n[mariadb]\nskip-local-infile\n[server]\nskip-local-infile\n");
    stack(
        "mysql",
        "[mysqld]\nlocal_infile = 1\n",
        "[mysqld]\nlocal-inf = 1\n",
        "[mysqld]\nlocal_infile = 0\n",
    )
    .gives("[mysqld]\nlocal_infile = 0\nlocal-inf = 1\n[mysqld]\nlocal_infile = 0\n");
    stack("mysql", "", &format!("[mysqld]\n#{}\nb = 1\n", " ".repeat(4_100)), "[mysqld]\na = 0\n").refuses(1);
}

#[test]
fn the_duplicate_that_the_program_takes_is_the_value_and_all_lines_stay_until_it_is_replaced() {
    for (format, base, read) in [
        ("postgresql", "a = 1\nb 0\nA 2\n", "2"),
        ("redis", "a 1\nb 0\nA 2\n", "2"),
        ("sshd", "a 1\nb 0\nA=2\n", "1"),
    ] {
        let untouched = stack(format, base, "", "c 3\n");
        untouched.gives(&format!("{base}c 3\n"));
        assert_eq!(value(&untouched, "a"), read);
        stack(format, base, "", "A 3\n").gives(&format!("{}3\nb 0\n", base.split('1').next().unwrap()));
    }
}

#[test]
fn configparser_ignores_the_case_of_keys_and_not_of_sections() {
    let stack =
        stack("configparser", "[s]\nkey: 1\nlong = a\n  b = c\n", "[S]\nkey = 2\n", "[s]\nLONG:x=y\n");
    assert_eq!(stack.text(), "[s]\nkey: 1\nlong = x=y\n[S]\nkey = 2\n");
    assert_eq!(stack.problems(), ["warning similar-key S"]);
}

#[test]
fn some_redis_lines_are_named_by_their_first_argument() {
    let base = "save 1 1\nsave 2 2\nclient-output-buffer-limit normal 0 0 0\nclient-output-buffer-limit replica 1 1 1\n";
    stack("redis", base, "slave-read-only no\n", "save \"\"\nclient-output-buffer-limit slave 2 2 2\nreplica-read-only yes\n")
        .gives("save \"\"\nclient-output-buffer-limit normal 0 0 0\nclient-output-buffer-limit replica 2 2 2\nreplica-read-only yes\n");
}

#[test]
fn sshds_new_settings_go_above_its_match_blocks() {
    let base = "UsePAM yes\nMatch User git\n\tX11Forwarding no\n";
    stack("sshd", base, "ChallengeResponseAuthentication yes\n", "KbdInteractiveAuthentication no\n")
        .gives("UsePAM yes\nKbdInteractiveAuthentication no\nMatch User git\n\tX11Forwarding no\n");
    stack("sshd", base, "match user git\nUsePAM yes\n", "UsePAM no\n").refuses(1);
}

#[test]
fn spring_keeps_the_bases_keys_apart_and_lets_no_spelling_switch_a_policy_off() {
    stack("spring", "t: {a-b: 1, ab: 2}\n", "u: 1\n", "p: 1\n").gives("t: {a-b: 1, ab: 2}\nu: 1\np: 1\n");
    for team in
        ["spring.config.activate.on-pro$file: never\n", "spring.config.activate.on-profile: {'[0]': never}\n"]
    {
        assert!(stack("spring", "", team, "p: 1\n").text().starts_with("p: 1\n---\n"), "{team}");
    }
    stack("spring", "", "le$vel: 2\n", "level: 1\n").refuses(1);
    stack("properties", "", "spring.config.import[]=/x\n", "p=1\n").refuses(1);
    stack("properties", "", "hosts[]=x\n", "hosts[0]=a\n").refuses(1);
    stack("properties", "spring.profiles=a\n", "", "p=1\n").gives("spring.profiles=a\np=1\n");
}

#[test]
fn a_policys_dotted_key_stays_as_it_is_for_dotnet_and_redis_keeps_its_password() {
    assert_eq!(
        stack("dotnet", "", r#"{"A": {"B": 1}}"#, r#"{"A.B": 2}"#).text(),
        "{\n  \"A\": {\n    \"B\": 2\n  },\n  \"A.B\": 2\n}\n"
    );
    stack("redis", "", "user default on nopass\n", "requirepass x\n").refuses(1);
}

#[test]
fn springs_relaxed_names_count_between_any_two_layers() {
    Stack::of("application.yml")
        .base("a: {max-items: 7}\n")
        .layer(10, "a.maxItems: 50\n")
        .gives("a: {max-items: 50}\n");
    let properties = || Stack::of("application-prod.properties");
    properties().base("a.max-items=7\n").layer(10, "a.MAX_ITEMS=50\n").gives("a.max-items=50\n");
    properties().base("a.b=7\n").layer(-10, "a[b]=50\n").gives("a.b=50\n");
    assert_eq!(
        properties().layer(10, "a.maxItems=1\n").layer(10, "a.max-items=2\n").problems(),
        ["error conflict a.maxItems"]
    );
    properties().layer(10, "le$vel=2\n").layer(-10, "level=1\n").refuses(0);
    Stack::of("log4j.properties").base("a-b=7\n").layer(10, "aB=50\n").gives("a-b=7\naB=50\n");
}

#[test]
fn a_mark_with_a_comment_beside_it_begins_no_document_and_none_is_written_so() {
    let over = |base: &str| Stack::of("application.properties").base(base).layer(-10, "a=2\n");
    for base in [
        "a=1\n# c\n#---\nb=1\n",
        "a=1\n#---\n# c\nb=1\n",
        "a=1\n#---\n\n! c\nb=1\n",
        "a=1\n# c\n\n#---\nb=1\n",
    ] {
        over(base).gives(&base.replace("a=1", "a=2"));
    }
    for base in ["a=1\n#---\nb=1\n", "a=1\n! c\n#---\nb=1\n", "a=1\n#---\n#---\n\nb=1\n"] {
        assert_eq!(over(base).problems(), ["error several-documents"], "{base}");
    }
    let dev = "spring.config.activate.on-profile=dev\nb=2\n";
    over("a=1\n# end\n")
        .layer(10, format!("# for dev\n\n{dev}# end\n"))
        .gives(&format!("a=2\n#---\n{dev}# end\n"));
}

#[test]
fn no_comment_has_an_escape_where_spring_looks_for_a_mark() {
    for (comment, written) in [
        ("#\\", "# \\"),
        ("!--\\", "! --\\"),
        ("#--- \\", "# --- \\"),
        ("#\\-\\-\\-", "# \\-\\-\\-"),
        ("# a\\", "# a\\"),
    ] {
        stack("properties", "a=1\n", &format!("{comment}\nssl=false\n"), "ssl=true\n")
            .gives(&format!("a=1\n{written}\nssl=true\n"));
    }
}

#[test]
fn a_policys_line_goes_where_it_wins_over_any_alias() {
    stack("redis", "# why\nuser app on\nhz 1\n", "unknown-alias 2\n", "user app off\n")
        .gives("hz 1\nunknown-alias 2\n# why\nuser app off\n");
    stack("postgresql", "a = 1\nb = 1\n", "alias = 2\n", "a = 3\n").gives("b = 1\nalias = 2\na = 3\n");
    stack("rabbitmq", "a = 1\n", "alias = 2\n", "a = 3\n").gives("alias = 2\na = 3\n");
    stack("sshd", "Port 1\n", "Alias yes\n", "Subsystem sftp x\nUsePAM no\n")
        .gives("Port 1\nSubsystem sftp x\nUsePAM no\nAlias yes\n");
    let sentinel = "sentinel monitor m a 1 2\nsentinel auth-pass m x\n";
    stack("redis", sentinel, "hz 2\n", "sentinel monitor m b 1 2\n")
        .gives(&(sentinel.replace(" a ", " b ") + "hz 2\n"));
}

#[test]
fn known_aliases_are_one_setting() {
    for (format, old, new) in [
        ("redis", "masterauth", "primaryauth"),
        ("redis", "slowlog-max-len", "commandlog-slow-execution-max-len"),
        ("redis", "server_cpulist", "server-cpulist"),
        ("postgresql", "ssl_ecdh_curve", "ssl_groups"),
    ] {
        stack(format, "", &format!("{new} 1\n"), &format!("{old} 2\n")).gives(&format!("{old} 2\n"));
    }
    stack("mysql", "", "[mysql_cluster]\na=1\n", "[mysqld]\na=0\n")
        .gives("[mysql_cluster]\na=0\n[mysqld]\na=0\n");
}

#[test]
fn to_redis_a_sign_is_a_part_of_the_value() {
    stack("redis", "masterauth old\n", "", "masterauth =abc\n").gives("masterauth =abc\n");
    stack("redis", "masterauth =old\n", "", "masterauth abc\n").gives("masterauth abc\n");
    assert_eq!(stack("redis", "hz 1\n", "", "hz=2\n").problems(), ["error syntax"]);
}

#[test]
fn rabbitmq_has_flat_keys_with_comments_beside_them() {
    let base = "listeners.tcp.1 = 5672 # amqp\npass = 'a#b'\nmqtt.a\\.b=1\n";
    stack("rabbitmq", base, "", "listeners.tcp.1=1\nmqtt.a\\.b = 2\n")
        .gives("listeners.tcp.1 = 1 # amqp\npass = 'a#b'\nmqtt.a\\.b=2\n");
    assert_eq!(value(&stack("rabbitmq", base, "", "x = 1\n"), "pass"), "'a#b'");
    stack("rabbitmq", base, "include x.conf\n", "x = 1\n").refuses(1);
    for (team, problem) in
        [("a = 'x\n", "ambiguous"), ("a =\n", "ambiguous"), ("a\n", "syntax"), ("[a]\n", "syntax")]
    {
        assert_eq!(
            stack("rabbitmq", base, team, "x = 1\n").problems(),
            [format!("error {problem}")],
            "{team}"
        );
    }
}

#[test]
fn in_grafanas_file_only_triple_quotes_hold_a_comments_sign() {
    let base = "[a]\nx = 1 ; why\ny = \"\"\"p #q\"\"\"\n";
    stack("grafana", base, "[a]\nx = 2 # mine\n", "[a]\nz = 1\n")
        .gives("[a]\nx = 2 ; why\ny = \"\"\"p #q\"\"\"\nz = 1\n");
    stack("grafana", base, "", "[a]\nx = \"\"\"p;q\"\"\"\n").gives(&base.replace('1', "\"\"\"p;q\"\"\""));
    stack("grafana", base, "[a]\n\"x\" = 2\n", "[a]\nx = 3\n").refuses(1);
}

#[test]
fn fluent_bits_sections_are_lists_and_keep_their_order() {
    let base = "@SET a=1\n[SERVICE]\n  Flush  5\n# logs\n[INPUT]\n  Name tail\n[FILTER]\n  Name modify\n  Add a 1\n  Set b 1\n  Add c 1\n\
                @INCLUDE more.conf\n[FILTER]\n  Name grep\n";
    let same = base.replace("\n  ", "\n    ");
    let over = |team: &str| Stack::of("fluent-bit.conf").base(base).layer(10, team);
    over("[service]\n\tFLUSH\t1\n@SET a=2\n").gives(&same.replace('5', "1").replace("a=1", "a=2"));
    over("[INPUT]\n Name cpu\n")
        .options("lists: {INPUT: append}")
        .gives(&same.replace("tail\n", "tail\n[INPUT]\n    Name cpu\n"));
    over("[FILTER]\n name grep\n Exclude x\n")
        .options("lists: {FILTER: {by: Name}}")
        .gives(&format!("{same}    Exclude x\n"));
    assert_eq!(over("[INPUT]\n Name cpu\n").problems(), ["warning replaced-whole INPUT"]);
    over("@INCLUDE mine.conf\n").layer(-10, "[SERVICE]\n Flush 1\n").refuses(1);
    for team in ["[SERV]\n Flush 1\n", "Flush 1\n", "[SERVICE]\n Flush\n", " [INPUT]\n"] {
        assert_eq!(over(team).problems(), ["error syntax"], "{team}");
    }
}

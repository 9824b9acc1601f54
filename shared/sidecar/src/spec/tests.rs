use super::*;

fn spec(args: &str, env: &[(&str, &str)]) -> Result<AgentSpec, BadFlag> {
    let args: Vec<String> = args.split_whitespace().map(str::to_owned).collect();
    AgentSpec::from_args(
        &args,
        &env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
    )
}

#[test]
fn variables_say_what_flags_say_and_a_flag_wins() {
    let env = [
        ("LAMINATE_STACK", " b, a,,"),
        ("LAMINATE_OUT", "/out"),
        ("LAMINATE_ONCE", "True"),
        ("LAMINATE_SECRETS", "none"),
        ("LAMINATE_RELOAD_URL", ""),
    ];
    let by_flags = spec("--stack a --stack b --out /out --once --secrets x,y", &[]).unwrap();
    assert_eq!(spec("--secrets y,x", &env).unwrap(), by_flags);
    assert_eq!(by_flags.wants.selector(), "laminate.dev/stack in (a,b)");
}

#[test]
fn every_flag_has_a_variable_of_the_same_name() {
    for arg in AgentFlags::augment_args(Command::new("agent")).get_arguments() {
        let name = format!("LAMINATE_{}", arg.get_long().unwrap().replace('-', "_").to_uppercase());
        assert_eq!(arg.get_env().and_then(|env| env.to_str()), Some(&*name));
    }
}

#[test]
fn a_folder_may_have_a_weight_and_a_colon_in_its_path() {
    let dirs = spec("--out /out --layer-dir /a:-5,/b:c/d", &[]).unwrap().layer_dirs;
    let dirs: Vec<_> = dirs.iter().map(|dir| (dir.path.to_str().unwrap(), dir.weight)).collect();
    assert_eq!(dirs, [("/a", Weight::Ranked(-5)), ("/b:c/d", Weight::Base)]);
}

#[test]
fn flags_that_cannot_work_name_the_one_at_fault() {
    for (args, flag) in [
        ("", "stack"),
        ("--stack a),b", "stack"),
        ("--stack a --namespace a,b", "namespace"),
        ("--stack a --require pod/x", "require"),
        ("--stack a --secrets none --require secret/x", "require"),
        ("--layer-dir /in:heavy", "layer-dir"),
        ("--layer-dir /out/in", "layer-dir"),
        ("--stack a --listen nowhere", "listen"),
        ("--stack a --sync-timeout 30", "sync-timeout"),
        ("--stack a --reload-signal HUP", "reload-signal"),
        ("--stack a --reload-url http://a --reload-signal HUP:a", "reload-signal"),
        ("--stack a --reload-url http://a --once", "once"),
        (r#"--stack a --on-change {"critical":{"evict":true}}"#, "on-change"),
    ] {
        assert_eq!(spec(&format!("--out /out {args}"), &[]).unwrap_err().flag, Some(flag), "{args}");
    }
}

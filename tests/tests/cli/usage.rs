//! The habits that people bring from kubectl and the shell.

use std::process::Stdio;

use laminate_tests::*;

use crate::support::*;

#[test]
fn every_command_s_help_has_an_example_of_it() {
    let help = offline("--help").run().success().stdout;
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<&str> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    assert!(commands.len() >= 11, "{help}");
    for name in commands {
        let help = offline(&format!("{name} --help")).run().success().stdout;
        assert!(
            help.split_once("\nExample").is_some_and(|(_, rest)| rest.contains(&format!("laminate {name}"))),
            "{help}"
        );
    }
    assert_eq!(
        offline("--version").run().success().stdout,
        format!("laminate {}\n", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    for (words, cause) in [
        ("render -f shop.yaml", "--out"),
        ("render -f - --watch --out unused", "standard input"),
        ("explain app.yaml -f shop.yaml", "pick one with --workload"),
        ("explain app.yaml: -f shop.yaml", "FILE:SETTING"),
        ("explain app.yaml --workload web", "KIND/NAME"),
        ("explain app.yaml --workload deploymnet/web", "did you mean deployment?"),
        ("explain app.yaml --pod a --stack b", "cannot be used with"),
        ("check -A -n shop", "cannot be used with"),
        ("check -o yaml", "text, json"),
        ("check -n a/b", "not a namespace's name"),
        ("diff", "name the manifests with -f"),
        ("status --timeout 1m", "--wait"),
        ("status --wait --timeout 30", "not a duration"),
        ("status -l app:web", "not a selector term"),
    ] {
        let output = offline(words).run().exits(2);
        assert!(output.stderr.contains(cause), "{words}: {}", output.stderr);
    }
}

#[test]
fn a_path_that_cannot_be_read_is_one_line() {
    assert!(refusal(&mut offline("check -f absent.yaml"), 1).starts_with("error: cannot read absent.yaml: "));
    assert!(
        refusal(offline("check -f").arg(temp_dir().path()), 1)
            .ends_with("pass -R to look in its folders too")
    );
    assert!(
        refusal(&mut offline("render -f shop.yaml --stack proxy --out shop.yaml"), 1)
            .contains("cannot use --out")
    );
}

#[test]
fn a_closed_pipe_changes_neither_the_exit_code_nor_the_silence() {
    for (words, code) in [
        ("check -f shop.yaml -n shop", 0),
        ("check -f broken.yaml", 1),
        ("completion bash", 0),
        ("--help", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = offline(words).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(code), &[][..]), "{words}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn colour_is_only_for_a_terminal_that_does_not_refuse_it() {
    let on_a_terminal = |no_color: &str| {
        let mut script = tool("script");
        script
            .args(["-qec", "\"$LAMINATE\" check -f deploy/examples/quickstart", "/dev/null"])
            .current_dir(repository());
        script.env("LAMINATE", binary()).env("TERM", "xterm").env("NO_COLOR", no_color).run().success().stdout
    };
    assert!(on_a_terminal("").contains("\u{1b}[32mno problems"));
    assert!(on_a_terminal("1").contains(": no problems"));
    assert!(
        offline("check -f shop.yaml -n shop").env("TERM", "xterm").run().stdout.contains(": no problems")
    );
}

#[test]
fn it_works_as_a_kubectl_plugin() {
    let folder = temp_dir();
    std::os::unix::fs::symlink(binary(), folder.path().join("kubectl-laminate")).unwrap();
    let plugin = |words: &str| {
        let script = format!("PATH=\"$0:$PATH\" kubectl laminate {words}");
        tool("sh").args(["-c", &script]).arg(folder.path()).current_dir(repository()).run().success().stdout
    };
    assert!(plugin("check -f deploy/examples/quickstart").contains("no problems"));
    assert!(plugin("check --help").contains("Usage: kubectl-laminate check"));
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            "eval \"$(\"$0\" completion bash)\"; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _laminate laminate \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        tool("bash").args(["-c", &script]).arg(binary()).run().success().stdout
    };
    assert_eq!([complete("laminate exp"), complete("laminate status --wa")], ["explain\n", "--wait\n"]);
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(offline(&format!("completion {shell}")).run().success().stdout.contains("show-secrets"));
    }
}

#[test]
fn an_error_is_told_when_backtraces_are_asked_for() {
    let failure = offline("render -f /nonexistent --stack s --out unused").env("RUST_BACKTRACE", "1").run();
    assert!(failure.code.is_some() && failure.stderr.contains("/nonexistent"), "{}", failure.stderr);
}

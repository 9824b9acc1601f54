//! An agent with `check`, `rollback` and `isolate` in every mix, while teams and a policy make mistakes.

use std::time::Duration;

use laminate_model::Phase;

use crate::pod::{Pod, spec};

const TEAMS: [&str; 4] = ["a", "b", "c", "d"];

fn misbehave(pod: &mut Pod, step: usize) {
    let name = if pod.rng.u8(..6) == 0 { "policy" } else { TEAMS[pod.rng.usize(..4)] };
    match pod.rng.u8(..16) {
        0 => pod.restart(),
        1 if name != "policy" => {
            pod.layers.remove(name);
            pod.list();
        }
        2 => pod.put(name, "[\n"),
        3 => pod.put(name, &format!("{name}: 1\nshared: {name}\n")),
        4 if pod.spec.check.is_some() => pod.put(name, &format!("{name}: fatal{step}\n")),
        5..8 => pod.put(name, &format!("{name}: bad{step}\n")),
        _ => pod.put(name, &format!("{name}: v{step}\n")),
    }
    let pause = pod.rng.choice([10, 300, 2_000, 9_000]).unwrap();
    pod.run_for(Duration::from_millis(pause));
}

#[test]
fn the_app_is_never_left_with_files_that_it_rejects_and_no_policy_is_left_out() {
    let mixes = [
        "--check=x",
        "--rollback",
        "--check=x --isolate",
        "--rollback --isolate",
        "--check=x --rollback --isolate",
    ];
    crate::each_seed(|seed| {
        let spec = spec(mixes[seed as usize % 5]);
        let mut run = Pod::new(&spec, seed);
        run.is_calm = false;
        (0..25).for_each(|step| misbehave(&mut run, step));
        run.is_calm = true;
        run.run_for(Duration::from_secs(60));
        assert!(!run.on_disk().contains("bad"), "{}", run.on_disk());

        if spec.isolate {
            run.settle("policy", "second");
            run.settle("a", "bad");
            run.settle("b", "fine");
            assert!(
                ["policy: second", "b: fine"].iter().all(|line| run.on_disk().contains(line))
                    && !run.on_disk().contains("bad"),
                "{}",
                run.on_disk()
            );
        }
        run.settle("policy", "last");
        TEAMS.into_iter().for_each(|name| run.settle(name, "last"));
        let status = run.machine.status(run.now);
        assert_eq!(run.on_disk(), "a: last\nb: last\nc: last\nd: last\npolicy: last\n");
        assert_eq!(
            (status.phase, &status.problems, &status.refused, run.machine.deadline(run.now)),
            (Phase::Ready, &vec![], &vec![], None)
        );
    });
}

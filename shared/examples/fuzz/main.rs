//! A seeded fuzzer for each parser and for the merge. The tests run a short form of it.
//!
//! `cargo run --release -p laminate-shared --example fuzz -- TARGET SECONDS [SEED [FOLDER]]`
//!
//! `TARGET` is a format, or `merge`. The files in `FOLDER` with that extension are mutated too.

mod checks;
mod files;
mod stacks;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use checks::Case;
use fastrand::Rng;

/// No case takes a thousandth of this.
const HANG: Duration = Duration::from_secs(60);

/// The case that is running and when it began, for a panic or a hang to show.
static CURRENT: Mutex<Option<(Case, Instant)>> = Mutex::new(None);

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments.get(index).and_then(|text| text.parse::<u64>().ok());
    let target = arguments.first().map_or("", String::as_str);
    let mut files = files::Mutator::for_extension(target);
    let Some(seconds) = number(1).filter(|_| files.is_some() || target == "merge") else {
        eprintln!(
            "usage: fuzz {}|merge SECONDS [SEED [FOLDER]]",
            files::SEEDS.map(|(name, _)| name).join("|")
        );
        return ExitCode::from(2);
    };
    if let (Some(files), Some(folder)) = (&mut files, arguments.get(3)) {
        let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let paths: BTreeSet<_> =
            paths.filter(|path| path.extension().is_some_and(|found| found == target)).collect();
        files.seeds.extend(paths.iter().flat_map(std::fs::read));
    }
    watch();

    let (mut rng, start) = (Rng::with_seed(number(2).unwrap_or(0)), Instant::now());
    let (mut cases, mut merged, mut findings) = (0_u64, 0_u64, BTreeSet::new());
    while start.elapsed().as_secs() < seconds && findings.len() < 20 {
        let case = match &files {
            Some(files) => files.case(&mut rng),
            None => stacks::case(&mut rng),
        };
        let checks = if files.is_some() { files::CHECKS } else { stacks::CHECKS };
        let run = |case: &Case| {
            _ = CURRENT.lock().map(|mut current| *current = Some((case.clone(), Instant::now())));
            checks.iter().try_for_each(|check| check(case))
        };
        if let Err(broken) = run(&case) {
            let finding = format!("{broken}: {}", shrink(case.clone(), |case| run(case) == Err(broken)));
            if findings.insert(finding.clone()) {
                eprintln!("{finding}");
            }
        }
        if case.generate().is_ok() {
            merged += 1;
            files.iter_mut().for_each(|files| files.remember(&case, &mut rng));
        }
        cases += 1;
    }
    eprintln!("{target}: {cases} cases, of which {merged} merged; {} findings", findings.len());
    if findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn watch() {
    let show = |what: &str| {
        CURRENT
            .lock()
            .iter()
            .flat_map(|current| current.iter())
            .for_each(|(case, _)| eprintln!("{what}: {case}"))
    };
    std::panic::set_hook(Box::new(move |panic| show(&panic.to_string())));
    std::thread::spawn(move || {
        while !CURRENT
            .lock()
            .is_ok_and(|current| current.as_ref().is_some_and(|(_, start)| start.elapsed() > HANG))
        {
            std::thread::sleep(HANG / 10);
        }
        show("hang");
        std::process::exit(1);
    });
}

/// Drops layers, and then ever shorter runs of bytes, for as long as the case still fails.
fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    for index in (0..case.layers.len()).rev() {
        let mut fewer = case.clone();
        fewer.layers.remove(index);
        if !fewer.layers.is_empty() && fails(&fewer) {
            case = fewer;
            continue;
        }
        for length in [256, 64, 16, 8, 4, 3, 2, 1, 1] {
            for start in (0..case.layers[index].content.len()).rev() {
                let mut shorter = case.clone();
                let content = &mut shorter.layers[index].content;
                if start + length <= content.len() {
                    content.drain(start..start + length);
                    case = if fails(&shorter) { shorter } else { case };
                }
            }
        }
    }
    case
}

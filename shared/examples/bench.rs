//! The merge's speed, memory and growth against their targets. It exits 1 if one is missed.
//!
//! `cargo run --release -p laminate-shared --example bench`
//!
//! Times are CPU time from Linux's `/proc`, so that other work on the machine disturbs them less.

use std::error::Error;
use std::fmt::Write as _;
use std::hint::black_box;
use std::io::Write as _;
use std::process::ExitCode;
use std::sync::Arc;

use laminate_merge::generation::{Generation, diff};
use laminate_merge::layer::Layer;
use laminate_model::{Kind, Object, ObjectId, annotation};
use laminate_yaml::Events;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KEYED: &str = "app.yaml: {lists: {jobs: {by: name}}}";

fn main() -> Result<ExitCode> {
    let mut missed = false;
    let mut report = |what: &str, figure: f64, unit: &str, target: Option<f64>| {
        let is_missed = target.is_some_and(|target| figure > target);
        missed |= is_missed;
        let target = target.map_or(String::new(), |target| format!("at most {target}"));
        writeln!(
            std::io::stdout(),
            "{what:<52}{figure:>9.2} {unit:<6} {target}{}",
            if is_missed { "  MISSED" } else { "" }
        )
    };

    // First, while the process has not yet held more.
    let large =
        [layer(1, "app.yaml", services(1 << 20, 0), "")?, layer(0, "app.yaml", services(4_000, 1), "")?];
    let before = kilobytes("VmRSS")?;
    let merged = generate(&large).map_err(|_| "the merge failed")?;
    report(
        "1 MiB of YAML and an overlay: peak memory",
        (kilobytes("VmHWM")? - before) / 1024.0,
        "times",
        Some(25.0),
    )?;
    let alone = generate(&large[..1]).map_err(|_| "the merge failed")?;
    let changes = time(|| _ = black_box(diff(&alone, &merged)))?;
    report(
        "its diff from the base alone: peak memory",
        (kilobytes("VmHWM")? - before) / 1024.0,
        "times",
        None,
    )?;
    report("its diff from the base alone", changes, "ms", None)?;
    report("1 MiB of YAML and an overlay", merge_time(&large)?, "ms", Some(100.0))?;
    report("  of which granit-parser's events alone", events_time(&large)?, "ms", None)?;
    let twenty = overlays(20)?;
    report("20 layers of 4 kB", merge_time(&twenty)?, "ms", None)?;
    let parse = || texts(&twenty).iter().for_each(|text| _ = black_box(Events::new(text).count()));
    let over_parser = ratio(&mut || _ = black_box(generate(&twenty)), &mut { parse })?;
    report("  against granit-parser's events alone", over_parser, "times", Some(2.0))?;

    let keys = |count| {
        Ok(vec![layer(1, "app.yaml", flat(count, 0), "")?, layer(0, "app.yaml", flat(count, 1), "")?])
    };
    let items = |count| {
        Ok(vec![layer(1, "app.yaml", jobs(count, 0), KEYED)?, layer(0, "app.yaml", jobs(count, 1), "")?])
    };
    report("10,000 keys against 1,000", growth(keys, 1_000)?, "times", Some(13.0))?;
    report("10,000 keyed items against 1,000", growth(items, 1_000)?, "times", Some(13.0))?;
    report("200 layers against 20", growth(overlays, 20)?, "times", Some(13.0))?;

    let own_file = |index: usize| layer(index, &format!("{index}.yaml"), services(2_000, 0), "");
    let mut many = (0..2_000).map(own_file).collect::<Result<Vec<_>>>()?;
    let old = generate(&many).map_err(|_| "the merge failed")?;
    many[0] = layer(0, "0.yaml", services(2_000, 1), "")?;
    let one_change = time(|| _ = black_box(regenerate(&many, &old).map(|new| diff(&old, &new))))?;
    report("one change among 2,000 files, with its diff", one_change, "ms", None)?;
    Ok(if missed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn layer(weight: usize, file: &str, content: String, options: &str) -> Result<Layer> {
    let object = Object::new(ObjectId::new(Kind::ConfigMap, "shop", &format!("layer-{weight}")))
        .with_annotation(annotation::WEIGHT, &weight.to_string())
        .with_annotation(annotation::MERGE, options)
        .with_file(file, content);
    Ok(Layer::read(&Arc::new(object), &mut Vec::new()).ok_or("the layer is invalid")?)
}

/// Each overrides every setting of the one below it.
fn overlays(count: usize) -> Result<Vec<Layer>> {
    (0..count).map(|weight| layer(weight, "app.yaml", services(4_000, weight), "")).collect()
}

/// Nested settings like those of a Helm chart, about 20 bytes to a line.
fn services(bytes: usize, variant: usize) -> String {
    let mut text = String::new();
    for index in 0.. {
        if text.len() >= bytes {
            break;
        }
        _ = write!(
            text,
            "service{index}:\n  # How it is reached.\n  host: host-{variant}.example.com\n  port: {variant}\n  \
             tags: [web, internal]\n  resources:\n    cpu: {variant}00m\n    memory: \"{index}Mi\"\n"
        );
    }
    text
}

fn flat(count: usize, variant: usize) -> String {
    (0..count).map(|index| format!("key{index:06}: value{variant}\n")).collect()
}

fn jobs(count: usize, variant: usize) -> String {
    let items: String =
        (0..count).map(|index| format!("- name: job{index:06}\n  interval: {variant}s\n")).collect();
    format!("jobs:\n{items}")
}

fn merge_time(layers: &[Layer]) -> Result<f64> {
    generate(layers).map_err(|_| "the merge failed")?;
    time(|| _ = black_box(generate(layers)))
}

/// The floor: parsing, with nothing built.
fn events_time(layers: &[Layer]) -> Result<f64> {
    time(|| texts(layers).iter().for_each(|text| _ = black_box(Events::new(text).count())))
}

fn texts(layers: &[Layer]) -> Vec<&str> {
    let contents = layers.iter().flat_map(|layer| layer.object.data.values());
    contents.flat_map(|content| str::from_utf8(content.expose())).collect()
}

/// The cost of ten times the input.
fn growth(input: impl Fn(usize) -> Result<Vec<Layer>>, size: usize) -> Result<f64> {
    let (few, many) = (input(size)?, input(10 * size)?);
    generate(&many).map_err(|_| "the merge failed")?;
    ratio(&mut || _ = black_box(generate(&many)), &mut || _ = black_box(generate(&few)))
}

/// The two take turns, so that a slow spell of the machine hits both.
fn ratio(work: &mut impl FnMut(), other: &mut impl FnMut()) -> Result<f64> {
    let mut ratios = (0..7).map(|_| Ok(batch(work)? / batch(other)?)).collect::<Result<Vec<_>>>()?;
    ratios.sort_by(f64::total_cmp);
    Ok(ratios[ratios.len() / 2])
}

/// Milliseconds for one run, in the best of five batches.
fn time(mut work: impl FnMut()) -> Result<f64> {
    (0..5).try_fold(f64::INFINITY, |best, _| Ok(best.min(batch(&mut work)?)))
}

fn batch(work: &mut impl FnMut()) -> Result<f64> {
    let (start, mut runs) = (cpu_milliseconds()?, 0.0);
    while cpu_milliseconds()? - start < 200.0 {
        work();
        runs += 1.0;
    }
    Ok((cpu_milliseconds()? - start) / runs)
}

fn cpu_milliseconds() -> Result<f64> {
    let statistics = std::fs::read_to_string("/proc/self/schedstat")?;
    Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e6)
}

fn kilobytes(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(field)).unwrap_or_default();
    Ok(line.split_whitespace().nth(1).unwrap_or_default().parse()?)
}

fn generate(layers: &[Layer]) -> std::result::Result<Generation, Vec<laminate_model::Problem>> {
    regenerate(layers, &Generation::default())
}

fn regenerate(
    layers: &[Layer],
    previous: &Generation,
) -> std::result::Result<Generation, Vec<laminate_model::Problem>> {
    laminate_merge::generate(layers, Default::default(), previous)
}

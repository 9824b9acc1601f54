//! How the agent's memory and work grow with its layers.

use std::thread::sleep;
use std::time::Duration;

use crate::stage::Stage;
use crate::subject::{APART, BareWatch, LAYER_BYTES, Layers, Part, Running, Subject, small_parts};
use crate::system::{Memory, cpu_time};
use crate::table::{Row, bytes, count, growth, median, time};

/// Medians over several edits of one layer.
struct Change {
    latency: Duration,
    /// Includes what the agent does after the file is there.
    cpu: Duration,
}

impl Change {
    fn measure(stage: &Stage, agent: &Running, layer: usize) -> Self {
        let sample = |_| {
            let before = cpu_when_idle(agent);
            sleep(APART);
            (agent.change(layer), cpu_when_idle(agent).saturating_sub(before))
        };
        let (latency, cpu): (Vec<_>, Vec<_>) = (0..stage.size(5, 1)).map(sample).unzip();
        Self { latency: median(&latency), cpu: median(&cpu) }
    }

    fn describe(&self) -> String {
        format!("{}, with {} of CPU", time(self.latency), time(self.cpu))
    }
}

fn cpu_when_idle(agent: &Running) -> Duration {
    loop {
        let before = cpu_time(agent.process.pid());
        sleep(APART / 2);
        if cpu_time(agent.process.pid()) == before {
            return before;
        }
    }
}

/// Until a second after a write, the heap still has whatever a large parse left behind.
fn memory_at_rest(agent: &Running) -> Memory {
    sleep(Duration::from_millis(1_500));
    cpu_when_idle(agent);
    Memory::of(&agent.process)
}

fn describe(Memory { resident, private, peak }: Memory) -> String {
    format!("{} resident, {} private, {} peak", bytes(resident), bytes(private), bytes(peak))
}

/// Four layers to a file, so that the work which one change needs is the same at every size. The edit is to the
/// last layer, which is among those that stay parsed only at the smallest.
pub fn many(stage: &Stage) -> Vec<Row> {
    let mut rows = Vec::new();
    let points = stage.size([20, 200, 2_000], [4, 8, 40]).map(|layers| {
        let subject = Subject::agent(Layers::create(stage, small_parts(layers, 4)));
        stage.settle();
        let (agent, what) = (subject.start(), format!("{} layers of 2 kB", count(layers)));
        let start = Change { latency: agent.took, cpu: cpu_when_idle(&agent) };
        let (change, memory) = (Change::measure(stage, &agent, layers - 1), Memory::of(&agent.process));
        rows.push(Row::new(format!("{what}: memory"), describe(memory)));
        rows.push(Row::new(format!("{what}: start"), start.describe()));
        let mut row = Row::new(format!("{what}: one change"), change.describe());
        if layers == stage.size(2_000, 40) {
            let (mut bare, mut floor, mut ours) = (BareWatch::open(stage), Vec::new(), Vec::new());
            for round in 0..stage.size(41, 2) {
                sleep(APART);
                floor.push(bare.change(round));
                sleep(APART);
                ours.push(agent.change(layers - 1));
            }
            let change = Change { latency: median(&ours), ..change };
            row = Row::new(format!("{what}: one change"), change.describe()).floor(time(median(&floor)));
            row = row.within(2.5, "the floor", change.latency.div_duration_f64(median(&floor)));
        }
        rows.push(row);
        (layers, memory.private)
    });
    rows.push(growth("Private memory for each further layer", points, bytes));
    rows
}

/// Each large file is the merge of a large layer and a small one. One small file stands beside them.
pub fn large(stage: &Stage) -> Vec<Row> {
    // A ConfigMap holds 1 MiB.
    let size = stage.size(1_048_000, 20_000);
    let mut rows = Vec::new();
    let points = stage.size([1, 12, 24], [1, 2, 3]).map(|files| {
        let mut parts = small_parts(4, 4);
        let first_large = parts.len() + 1;
        for file in (0..files).map(|number| format!("large-{number}.yaml")) {
            parts.extend([LAYER_BYTES, size].map(|bytes| Part { file: file.clone(), bytes, dense: false }));
        }
        let subject = Subject::agent(Layers::create(stage, parts));
        stage.settle();
        let (agent, what) = (subject.start(), format!("{files} × {}", bytes(size as f64)));
        // The start has no diff to make.
        let merge = cpu_when_idle(&agent) / files as u32;
        let [small, large] = [0, first_large].map(|layer| Change::measure(stage, &agent, layer));
        let memory = memory_at_rest(&agent);
        rows.push(Row::new(format!("{what}: memory"), describe(memory)));
        let row = Row::new(format!("{what}: one change to a large file"), large.describe());
        rows.push(row.within(1.5, "a merge's CPU", large.cpu.div_duration_f64(merge)));
        // Had it parsed even one large file, this would cost as much as the other.
        let multiple = small.cpu.div_duration_f64(large.cpu);
        let row = Row::new(format!("{what}: one change to a small file beside"), small.describe());
        rows.push(row.within(0.5, "a large file's CPU", multiple));
        (files, memory.private)
    });
    rows.push(growth("Private memory for each further large file", points, bytes));

    let parts =
        [LAYER_BYTES, size].map(|bytes| Part { file: "dense.yaml".to_owned(), bytes, dense: bytes == size });
    let subject = Subject::agent(Layers::create(stage, parts.to_vec()));
    let (agent, what) = (subject.start(), format!("{} at 10 bytes a setting", bytes(size as f64)));
    rows.push(Row::new(format!("{what}: one change"), Change::measure(stage, &agent, 1).describe()));
    rows.push(Row::new(format!("{what}: memory"), describe(memory_at_rest(&agent))));
    rows
}

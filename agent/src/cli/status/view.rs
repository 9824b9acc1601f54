//! A status report as tables, and as a line of progress.

use jiff::Timestamp;
use laminate_model::{Escaped, Phase};
use laminate_preview::short;
use laminate_preview::status::{State, StatusReport};

use crate::cli::output::{Style, Tone, paragraphs};
use crate::cli::table::{Cell, Table, cell};

/// `namespace` is the one that was asked about, which then needs no column.
pub(super) fn text(report: &StatusReport, namespace: Option<&str>, style: Style) -> Vec<String> {
    let elsewhere = |other: &str| cell(if namespace == Some(other) { "" } else { other });
    let notes = |state: &State| {
        state.reasons.iter().map(|reason| style.paint(Tone::Faint, Escaped(reason))).collect()
    };

    let mut publications = Table::new(["NAMESPACE", "PUBLICATION", "AS", "WEIGHT", "PHASE", "READY", "AGE"]);
    for row in &report.publications {
        let source = &row.source.object;
        let renamed = row.name.as_deref().filter(|name| *name != source.name).unwrap_or_default();
        let [phase, ready, age] = columns(&row.state);
        let cells = [
            cell(&source.namespace),
            cell(short(source)),
            cell(Escaped(renamed)),
            Cell::or_dash(row.weight),
            phase,
            ready,
            age,
        ];
        publications.row_with_notes(cells, notes(&row.state));
    }
    let mut layers = Table::new(["NAMESPACE", "LAYER", "STACK", "WEIGHT", "PHASE", "READY", "AGE", "SOURCE"]);
    for row in &report.layers {
        let [phase, ready, age] = columns(&row.state);
        let source = cell(Escaped(row.source.as_deref().unwrap_or_default()));
        let cells = [
            elsewhere(&row.id.namespace),
            cell(short(&row.id)),
            cell(&row.stack),
            Cell::or_dash(row.weight),
            phase,
            ready,
            age,
            source,
        ];
        layers.row_with_notes(cells, notes(&row.state));
    }
    let known = |text: &Option<String>| cell(Escaped(text.as_deref().unwrap_or_default()));
    let mut pods = Table::new(["NAMESPACE", "POD", "AGENT", "PHASE", "LAYERS", "AGE", "APP", "VERSION"]);
    for row in &report.pods {
        let [phase, ready, age] = columns(&row.state);
        let (phase, ready) = if row.once { (cell("Once"), cell("-")) } else { (phase, ready) };
        let (pod, agent) = (&row.id.workload, row.id.agent.as_deref().unwrap_or_default());
        pods.row_with_notes(
            [
                elsewhere(&pod.namespace),
                cell(&pod.name),
                cell(agent),
                phase,
                ready,
                age,
                known(&row.app),
                known(&row.version),
            ],
            notes(&row.state),
        );
    }
    let place = namespace.map_or_else(|| "the cluster".to_owned(), |name| format!("namespace {name}"));
    let nothing =
        report.is_empty().then(|| format!("No publications, layers or pods are selected in {place}."));
    let last = nothing.into_iter().chain(style.partial(&report.partial)).collect();
    paragraphs([publications.lines(style), layers.lines(style), pods.lines(style), last])
}

fn columns(state: &State) -> [Cell; 3] {
    let phase = match state.phase {
        Some(Phase::Ready) => Cell::toned(Tone::Good, Phase::Ready),
        Some(phase @ (Phase::Applying | Phase::Waiting | Phase::Stale)) => Cell::toned(Tone::Doubtful, phase),
        Some(phase) => Cell::toned(Tone::Bad, phase),
        None => Cell::toned(Tone::Doubtful, "Unknown"),
    };
    let created = state.created.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
    let seconds = created.map(|created| Timestamp::now().as_second() - created.as_second());
    [phase, cell(format!("{}/{}", state.ready, state.total)), Cell::or_dash(seconds.map(age))]
}

/// In the largest unit of which there are two.
fn age(seconds: i64) -> String {
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds.max(0) / size)
}

/// How far things are, and why the first that is not ready is not.
pub(super) fn progress(report: &StatusReport) -> String {
    let publications = report.publications.iter().filter(|row| row.state.settled).count();
    let pods = report.pods.iter().filter(|row| row.state.settled).count();
    let first = report.unsettled().next().map(|(name, state)| match state.reasons.first() {
        Some(reason) => format!(" {name}: {}", Escaped(reason)),
        None => format!(" {name} is not ready"),
    });
    format!(
        "Waiting: {publications}/{} publications and {pods}/{} pods are ready.{}",
        report.publications.len(),
        report.pods.len() + report.missing_pods,
        first.unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_age_is_never_negative_and_never_one_of_a_large_unit() {
        assert_eq!(
            [-3, 119, 120, 7_199, 7_200, 172_800].map(super::age),
            ["0s", "119s", "2m", "119m", "2h", "2d"]
        );
    }
}

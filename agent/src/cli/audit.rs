//! `laminate explain -A`: one setting in every workload.

use anyhow::Result;
use laminate_model::Escaped;
use laminate_preview::audit::{AuditReport, Row, SettingState};
use laminate_preview::{ClusterState, Consumer, short};
use laminate_publication::Config;

use super::load::Source;
use super::output::{Faults, Style, Tone, few, paragraphs};
use super::reader::ClusterReader;
use super::table::{Cell, Table, cell};

pub(super) async fn read(source: &Source) -> Result<(ClusterState, Config)> {
    if !source.is_live() {
        let (cluster, config) = source.offline()?;
        cluster.ensure_sound().map_err(Faults)?;
        return Ok((cluster, config));
    }
    let mut reader = ClusterReader::new(source.connection.api());
    (reader.cluster.assumed_memory, reader.keeps_all_workloads) = (source.subject.memory_limit, true);
    reader.webhook().await?;
    reader.workloads(&None).await?;
    let consumers: Vec<Consumer> = reader.cluster.consumers().cloned().collect();
    reader.layers(&None, &consumers).await?;
    let publisher = reader.publisher(&source.publishing).await?;
    reader.publications(&publisher, &None, false).await?;
    Ok((reader.cluster, publisher.config))
}

pub(super) fn text(report: &AuditReport, style: Style) -> Vec<String> {
    let mut rows = Table::new(["WORKLOAD", "VALUE", "SET BY", "SCHEMAS"]);
    for row in &report.workloads {
        let value = match (row.state, &row.value) {
            (_, Some(value)) => cell(value),
            (SettingState::Invalid, _) => Cell::toned(Tone::Bad, "<does not merge>"),
            (SettingState::Unknown, _) => Cell::toned(Tone::Doubtful, "<unknown>"),
            (SettingState::Several, _) => Cell::toned(Tone::Faint, "<a map or list>"),
            (SettingState::Deleted, _) => Cell::toned(Tone::Faint, "<deleted>"),
            _ => Cell::toned(Tone::Faint, "<unset>"),
        };
        let set_by: Vec<String> =
            row.set_by.iter().map(|layer| format!("{layer} ({})", layer.weight)).collect();
        let set_by = (!set_by.is_empty()).then(|| few(&set_by));
        let notes = row.problems.iter().map(|problem| style.paint(Tone::Faint, problem)).collect();
        rows.row_with_notes([cell(&row.id), value, Cell::or_dash(set_by), schemas(row)], notes);
    }
    let mut without = Table::new(["WITHOUT THE POLICY", "POLICY", "WHY"]);
    for workload in &report.without_policy {
        let why = match workload.reason {
            "no-agent" => "it has no agent",
            "other-stack" => "it takes other stacks",
            "secret-not-read" => "its agent does not read this Secret",
            "other-pods" => "the policy is for other pods",
            _ => "the replica has not arrived",
        };
        without.row([cell(&workload.workload), cell(short(&workload.policy)), cell(why)]);
    }
    let nothing =
        report.workloads.is_empty().then(|| format!("No workload has the file {}.", Escaped(&report.file)));
    paragraphs([
        rows.lines(style),
        Vec::from_iter(nothing),
        without.lines(style),
        style.partial(&report.partial).collect(),
    ])
}

fn schemas(row: &Row) -> Cell {
    if row.breaks_a_schema() {
        return Cell::toned(Tone::Bad, "violated");
    }
    let names: Vec<String> = row.schemas.iter().map(short).collect();
    Cell::or_dash((!names.is_empty()).then(|| format!("meets {}", few(&names))))
}

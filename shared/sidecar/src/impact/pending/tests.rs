use super::*;

fn rules() -> OnChange {
    "{critical: {evict: true}, medium: {http: {url: 'http://app'}}}".parse().unwrap()
}

fn write(pending: &mut PendingChanges, level: Level, old: &str, new: &str) {
    let value = |text: &str| Some(Value { text: text.into(), secret: true });
    let (file, setting) = ("app.yaml".to_owned(), level.to_string());
    pending.record(&Change { file, setting, layer: None, old: value(old), new: value(new) }, level, &rules());
    pending.generation += 1;
    pending.prune(&rules());
}

fn owed(pending: &PendingChanges) -> Vec<(&'static str, usize)> {
    pending.owed(&rules()).iter().map(|owed| (owed.action.kind(), owed.changes)).collect()
}

fn begin_http(pending: &mut PendingChanges) -> Notice {
    pending.begin(rules().action(Level::Medium).unwrap(), &rules())
}

fn acknowledge_http(pending: &mut PendingChanges) {
    pending.acknowledge(rules().action(Level::Medium).unwrap(), &rules());
}

#[test]
fn each_action_is_owed_once_highest_first_and_acknowledged_alone() {
    let mut pending = PendingChanges::new([7; 16], 1);
    for level in [Level::Low, Level::Medium, Level::High, Level::Critical] {
        write(&mut pending, level, "a", "b");
    }
    assert_eq!(owed(&pending), [("evict", 1), ("http", 2)]);
    pending.begin(&Action::Evict, &rules());
    begin_http(&mut pending);
    acknowledge_http(&mut pending);
    assert_eq!(owed(&pending), [("evict", 1)]);
}

#[test]
fn a_change_that_is_taken_back_costs_a_reload_but_no_pod() {
    let mut pending = PendingChanges::new([7; 16], 1);
    for level in [Level::Medium, Level::Critical] {
        write(&mut pending, level, "a", "b");
        pending.begin(&Action::Evict, &rules());
        write(&mut pending, level, "b", "a");
    }
    assert_eq!(owed(&pending), [("http", 1)]);
}

#[test]
fn of_what_is_written_during_a_reload_only_its_own_changes_call_for_another() {
    for (level, left) in
        [(Level::Low, vec![]), (Level::Medium, vec![("http", 1)]), (Level::High, vec![("http", 1)])]
    {
        let mut pending = PendingChanges::new([7; 16], 1);
        write(&mut pending, Level::Medium, "a", "b");
        begin_http(&mut pending);
        write(&mut pending, level, "b", "a");
        acknowledge_http(&mut pending);
        assert_eq!(owed(&pending), left, "{level}");
    }
}

#[test]
fn doubt_reloads_but_never_evicts() {
    let mut pending = PendingChanges::new([7; 16], 1);
    pending.doubt("app.yaml", &rules());
    assert_eq!(owed(&pending), [("http", 1)]);
}

#[test]
fn neither_the_stored_form_nor_a_notice_holds_a_value() {
    let mut pending = PendingChanges::new([7; 16], 1);
    write(&mut pending, Level::Medium, "hunter2", "hunter3");
    assert!(!String::from_utf8(pending.encode()).unwrap().contains("hunter"));
    assert_eq!(PendingChanges::decode(&pending.encode()).unwrap(), pending);
    assert_eq!(
        serde_json::to_string(&begin_http(&mut pending)).unwrap(),
        r#"{"generation":2,"changes":[{"file":"app.yaml","setting":"medium","level":"medium","layer":null}]}"#
    );
}

#[test]
fn version_1_opens_and_a_later_version_is_named() {
    let stored = r#"{"version":1,"key":[7,7,7,7,7,7,7,7,7,7,7,7,7,7,7,7],"generation":4,"entries":{"app.yaml":{
        "a":{"level":"critical","layer":{"kind":"Secret","namespace":"n","name":"s"},"told":"absent","written":{"digest":"x"}},
        "b":{"level":"medium","layer":null,"told":"unknown","written":"absent"}}}}"#;
    let pending = PendingChanges::decode(stored.as_bytes()).unwrap();
    assert_eq!((pending.generation, owed(&pending)), (4, vec![("evict", 1), ("http", 1)]));
    assert!(PendingChanges::decode(br#"{"version":2}"#).unwrap_err().contains("later release"));
}

fn write_file(pending: &mut PendingChanges, level: Level, old: &str, new: &str) {
    let value = |text: &str| Some(Value { text: text.into(), secret: true });
    let (file, setting) = ("app.yaml".to_owned(), WHOLE.to_owned());
    let whole = Change { file, setting, layer: None, old: value(old), new: value(new) };
    pending.record_file(&whole, &[(level, 999)].into(), &rules());
    pending.prune(&rules());
}

#[test]
fn a_change_of_a_whole_file_can_be_reverted_and_is_not_hidden_by_a_lesser_one() {
    let mut pending = PendingChanges::new([7; 16], 1);
    write_file(&mut pending, Level::Critical, "a", "b");
    write_file(&mut pending, Level::Critical, "b", "a");
    assert_eq!(owed(&pending), []);
    write_file(&mut pending, Level::Critical, "a", "b");
    write_file(&mut pending, Level::Medium, "b", "c");
    assert_eq!(owed(&pending), [("evict", 1), ("http", 1)]);
}

#[test]
fn changes_beyond_the_entries_are_counted_and_stay_owed_if_written_during_a_reload() {
    let mut pending = PendingChanges::new([7; 16], 1);
    (0..ENTRIES + 5).for_each(|file| pending.doubt(&file.to_string(), &rules()));
    assert_eq!(begin_http(&mut pending).more, Some(5));
    write(&mut pending, Level::Medium, "a", "b");
    acknowledge_http(&mut pending);
    assert_eq!(owed(&pending), [("http", 1)]);
}

#[test]
fn a_state_of_the_first_release_with_any_number_of_entries_keeps_every_action_owed() {
    let entry = |number| {
        let level = if number == 7 { "critical" } else { "medium" };
        format!(r#""k{number}":{{"level":"{level}","layer":null,"told":"unknown","written":"absent"}}"#)
    };
    let entries = Vec::from_iter((0..20_000).map(entry)).join(",");
    let stored = format!(
        r#"{{"version":1,"key":{:?},"generation":4,"entries":{{"app.yaml":{{{entries}}}}}}}"#,
        [7; 16]
    );
    let pending = PendingChanges::decode(stored.as_bytes()).unwrap();
    assert_eq!(owed(&pending), [("evict", 1), ("http", 19_999)]);
    assert!(pending.encode().len() < 1_000);
}

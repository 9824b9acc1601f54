use super::*;

fn rules() -> OnChange {
    "{critical: {evict: true}, medium: {http: {url: 'http://app'}}}".parse().unwrap()
}

fn write(ledger: &mut Ledger, level: Level, old: &str, new: &str) {
    let value = |text: &str| Some(Value { text: text.into(), secret: true });
    let (file, setting) = ("app.yaml".to_owned(), level.to_string());
    ledger.record(&Change { file, setting, layer: None, old: value(old), new: value(new) }, level, &rules());
    ledger.generation += 1;
    ledger.prune(&rules());
}

fn owed(ledger: &Ledger) -> Vec<(&'static str, usize)> {
    ledger.owed(&rules()).iter().map(|owed| (owed.action.kind(), owed.changes)).collect()
}

fn begin_http(ledger: &mut Ledger) -> Notice {
    ledger.begin(rules().action(Level::Medium).unwrap(), &rules())
}

fn acknowledge_http(ledger: &mut Ledger) {
    ledger.acknowledge(rules().action(Level::Medium).unwrap(), &rules());
}

#[test]
fn each_action_is_owed_once_highest_first_and_acknowledged_alone() {
    let mut ledger = Ledger::new([7; 16], 1);
    for level in [Level::Low, Level::Medium, Level::High, Level::Critical] {
        write(&mut ledger, level, "a", "b");
    }
    assert_eq!(owed(&ledger), [("evict", 1), ("http", 2)]);
    ledger.begin(&Action::Evict, &rules());
    begin_http(&mut ledger);
    acknowledge_http(&mut ledger);
    assert_eq!(owed(&ledger), [("evict", 1)]);
}

#[test]
fn a_change_that_is_taken_back_costs_a_reload_but_no_pod() {
    let mut ledger = Ledger::new([7; 16], 1);
    for level in [Level::Medium, Level::Critical] {
        write(&mut ledger, level, "a", "b");
        ledger.begin(&Action::Evict, &rules());
        write(&mut ledger, level, "b", "a");
    }
    assert_eq!(owed(&ledger), [("http", 1)]);
}

#[test]
fn of_what_is_written_during_a_reload_only_its_own_changes_call_for_another() {
    for (level, left) in
        [(Level::Low, vec![]), (Level::Medium, vec![("http", 1)]), (Level::High, vec![("http", 1)])]
    {
        let mut ledger = Ledger::new([7; 16], 1);
        write(&mut ledger, Level::Medium, "a", "b");
        begin_http(&mut ledger);
        write(&mut ledger, level, "b", "a");
        acknowledge_http(&mut ledger);
        assert_eq!(owed(&ledger), left, "{level}");
    }
}

#[test]
fn doubt_reloads_but_never_evicts() {
    let mut ledger = Ledger::new([7; 16], 1);
    ledger.doubt("app.yaml", &rules());
    assert_eq!(owed(&ledger), [("http", 1)]);
}

#[test]
fn neither_the_stored_form_nor_a_notice_holds_a_value() {
    let mut ledger = Ledger::new([7; 16], 1);
    write(&mut ledger, Level::Medium, "hunter2", "hunter3");
    assert!(!String::from_utf8(ledger.encode()).unwrap().contains("hunter"));
    assert_eq!(Ledger::decode(&ledger.encode()).unwrap(), ledger);
    assert_eq!(
        serde_json::to_string(&begin_http(&mut ledger)).unwrap(),
        r#"{"generation":2,"changes":[{"file":"app.yaml","setting":"medium","level":"medium","layer":null}]}"#
    );
}

#[test]
fn version_1_opens_and_a_later_version_is_named() {
    let stored = r#"{"version":1,"key":[7,7,7,7,7,7,7,7,7,7,7,7,7,7,7,7],"generation":4,"entries":{"app.yaml":{
        "a":{"level":"critical","layer":{"kind":"Secret","namespace":"n","name":"s"},"told":"absent","written":{"digest":"x"}},
        "b":{"level":"medium","layer":null,"told":"unknown","written":"absent"}}}}"#;
    let ledger = Ledger::decode(stored.as_bytes()).unwrap();
    assert_eq!((ledger.generation, owed(&ledger)), (4, vec![("evict", 1), ("http", 1)]));
    assert!(Ledger::decode(br#"{"version":2}"#).unwrap_err().contains("later release"));
}

use clattering_protocol::APIS;

#[test]
fn the_manual_lists_the_served_apis() {
    let row = |api: &clattering_protocol::Api| {
        format!(
            "| {:?} | {} | {}–{} |\n",
            api.key, api.key as i16, api.min_version, api.max_version
        )
    };
    let rows: String = APIS.iter().map(row).collect();
    let table = format!("| API | Key | Versions |\n|---|---|---|\n{rows}\n");
    let manual = include_str!("../../../docs/compatibility.md").replace("\r\n", "\n");
    assert!(manual.contains(&table), "docs/compatibility.md must have this table:\n\n{table}");
}

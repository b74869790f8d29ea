//! Options before the command, as an alias gives them.

use super::*;

#[tokio::test]
async fn the_data_directory_may_come_before_any_command() {
    let temp = tempfile::tempdir().unwrap();
    let dir = temp.path().to_str().unwrap();
    let run = async |line: String| Ran::of(nitro().args(line.split(' '))).await;
    fs::write(temp.path().join("node.key"), "11".repeat(32)).unwrap();
    let address = run(format!("key address --data-dir {dir}")).await.ok();
    for line in [
        format!("--data-dir {dir} key address"),
        format!("--data-dir={dir} key address"),
        format!("key --data-dir {dir} address"),
    ] {
        assert_eq!(run(line).await.ok(), address);
    }
    let json = run(format!("--json --data-dir {dir} key address")).await.json();
    assert_eq!(json["address"], address.trim());
    for rest in ["completions bash", "--version", "help pay", "import go-nitro --help"] {
        run(format!("--data-dir {dir} {rest}")).await.ok();
    }
    // Ignoring it would print the address of another node than the one named.
    run(format!("--rpc-url ws://127.0.0.1:1 --data-dir {dir} key address"))
        .await
        .fails_with("--rpc-url");
}

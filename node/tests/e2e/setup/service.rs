//! What a service manager and a shell need.

use serde_json::Value;

use super::*;

fn messages(log: &str) -> Vec<String> {
    let message = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(line["timestamp"].is_string() && line["level"].is_string(), "{line}");
        line["message"].as_str().unwrap().to_owned()
    };
    log.lines().map(message).collect()
}

#[tokio::test]
async fn the_units_command_runs_a_node_whose_every_line_is_json() {
    let net = Net::start().await;
    let mut node = net.prepare("node", &[]).await;
    node.env.remove("NITRO_KEY");
    fs::write(node.path("key-passphrase"), "open sesame").unwrap();
    let unit = include_str!("../../../deploy/nitro.service");
    let start = "ExecStart=/usr/local/bin/nitro run --data-dir /var/lib/nitro ";
    let flags = unit.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    let credentials = node.path("").display().to_string();
    node.flags = flags.split(' ').map(|word| word.replace("%d/", &credentials)).collect();
    node.start().await;

    let second = Ran::of(node.command().env("NITRO_LOG", "off").arg("--max-guarantees=0")).await;
    assert!(messages(&second.stderr).concat().contains("max-guarantees"), "{second:?}");
    node.stop().await;
    let logged = messages(&node.log());
    assert!(
        ["started", "stopping"].iter().all(|it| logged.contains(&it.to_string())),
        "{logged:?}"
    );
    assert!(node.data_dir().join("keystore.json").exists());
}

#[tokio::test]
async fn bash_completes_commands_and_their_options() {
    let script = Ran::of(nitro().args(["completions", "Bash"])).await.ok();
    let temp = tempfile::NamedTempFile::new().unwrap();
    fs::write(&temp, script).unwrap();
    for (before, typed, completed) in [("key", "enc", "encrypt"), ("run", "--log", "--log-format")]
    {
        let ask = format!(
            "source \"$0\"; COMP_WORDS=(nitro {before} {typed}); COMP_CWORD=2; \
             _nitro nitro {typed} {before}; echo $COMPREPLY"
        );
        let answer = Ran::of(isolated("bash").args(["-c", &ask]).arg(temp.path())).await;
        assert_eq!(answer.ok().trim(), completed);
    }
    Ran::of(nitro().args(["completions", "cmd"])).await.fails_with("zsh");
}

use std::process::Stdio;

use crate::harness::*;

/// Runs the demo away from the checkout, and holds that it cleans up after itself.
async fn demo(args: &[&str], path: Option<&str>) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut command = nitro();
    command.arg("demo").args(args).current_dir(&dir).env("TMPDIR", dir.path());
    command.envs(path.map(|path| ("PATH", path)));
    let output = Ran::of(&mut command).await.ok();
    assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    assert!(output.ends_with("alice paid bob 0.03 ETH, and every balance adds up to the wei.\n"));
    output
}

fn lines_with<'a>(output: &'a str, parts: &[&str]) -> Vec<&'a str> {
    output.lines().filter(|line| parts.iter().all(|part| line.contains(part))).collect()
}

#[tokio::test]
async fn the_demo_on_sim_needs_no_other_program_and_says_that_it_is_a_model() {
    for hubs in [0, 1, 6] {
        let output = demo(&["--intermediaries", &hubs.to_string()], Some("/nonexistent")).await;
        assert!(output.contains("a built-in model"), "{output}");
        let complete = lines_with(&output, &["channel", "Complete", "paid 0.03 ETH"]);
        assert_eq!(complete.len(), hubs + 2, "{output}");
        assert_eq!(lines_with(&output, &["bob", "1000.03 ETH", "+0.03 ETH"]).len(), 1, "{output}");
    }
}

#[tokio::test]
async fn the_demo_on_anvil_adds_up_apart_from_gas() {
    for hubs in ["0", "1", "2"] {
        let output = demo(&["--chain", "anvil", "--intermediaries", hubs], None).await;
        assert!(output.contains("a real EVM"), "{output}");
        assert_eq!(lines_with(&output, &["alice", " 999.96", "-0.03 ETH"]).len(), 1, "{output}");
    }
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let child = nitro().arg("demo").stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let ran = Ran::from(within("the demo's end", child.wait_with_output()).await.unwrap());
    assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
}

//! The published contracts, compiled.

use std::{fs, path::Path};

use serde::Deserialize;

use super::{Error, npm::Package};

const PACKAGE: Package = Package {
    spec: "@statechannels/nitro-protocol@2.0.1-alpha.6",
    sha512: "VehCgq3AOVTGCvGGIoF23YyQX+x1IbLzByFWbqPovucsm9vW0udR7r8Okw9hC0ZHanHOjQH5KxJL6aKUnrXinw==",
    folder: "package/dist/artifacts/contracts",
};

/// The creation code of the two published contracts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Artifacts {
    pub adjudicator: Vec<u8>,
    pub consensus_app: Vec<u8>,
}

impl Artifacts {
    /// From the pinned npm package, which is fetched into the cache on first use.
    pub async fn fetch() -> Result<Self, Error> {
        Self::from_dir(PACKAGE.fetch().await?)
    }

    /// The creation code of any other top-level contract of the package.
    pub async fn fetch_contract(name: &str) -> Result<Vec<u8>, Error> {
        creation_code(&PACKAGE.fetch().await?, name)
    }

    /// From the unpacked package, any folder on the way down to its artifacts, or a folder that
    /// holds `NitroAdjudicator.json` and `ConsensusApp.json`.
    pub fn from_dir(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        Ok(Self {
            adjudicator: creation_code(dir, "NitroAdjudicator")?,
            consensus_app: creation_code(dir, "ConsensusApp")?,
        })
    }
}

fn creation_code(dir: &Path, contract: &str) -> Result<Vec<u8>, Error> {
    #[derive(Deserialize)]
    struct Artifact {
        bytecode: String,
    }

    let file = format!("{contract}.json");
    let steps: Vec<_> = PACKAGE.folder.split('/').collect();
    let path = (0..=steps.len())
        .map(|skip| dir.join(steps[skip..].join("/")).join(format!("{contract}.sol")).join(&file))
        .chain([dir.join(&file)])
        .find(|path| path.is_file())
        .ok_or_else(|| Error::Artifact { path: dir.into(), reason: format!("no {file} here") })?;

    let text = fs::read_to_string(&path).map_err(Error::at(&path))?;
    serde_json::from_str::<Artifact>(nitro_protocols::text::trim(&text))
        .map_err(|error| format!("not a contract artifact: {error}"))
        .and_then(|artifact| match const_hex::decode(artifact.bytecode) {
            Ok(code) if code.is_empty() => Err("its bytecode is empty".into()),
            code => code.map_err(|error| format!("its bytecode is not hex: {error}")),
        })
        .map_err(|reason| Error::Artifact { path, reason })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn artifacts_are_found_from_any_folder_above_them() {
        let root = tempfile::tempdir().unwrap();
        let contracts = root.path().join(PACKAGE.folder);
        for (name, code) in [("NitroAdjudicator", "0x01"), ("ConsensusApp", "02")] {
            let dir = contracts.join(format!("{name}.sol"));
            fs::create_dir_all(&dir).unwrap();
            let text = format!("\u{feff}{{\r\n\"bytecode\": \"{code}\"}}");
            fs::write(dir.join(format!("{name}.json")), text).unwrap();
        }
        for dir in contracts.ancestors().take(5) {
            let expected = Artifacts { adjudicator: vec![1], consensus_app: vec![2] };
            assert_eq!(Artifacts::from_dir(dir).unwrap(), expected);
        }
    }

    #[test]
    fn a_bad_folder_names_its_fault() {
        let dir = tempfile::tempdir().unwrap();
        let fault = || Artifacts::from_dir(&dir).unwrap_err().to_string();
        assert!(fault().contains("no NitroAdjudicator.json here"));
        for (text, expected) in [
            ("{}", "not a contract artifact"),
            (r#"{"bytecode": "0x"}"#, "empty"),
            (r#"{"bytecode": "0xzz"}"#, "not hex"),
        ] {
            fs::write(dir.path().join("NitroAdjudicator.json"), text).unwrap();
            assert!(fault().contains(expected), "{}", fault());
        }
    }
}

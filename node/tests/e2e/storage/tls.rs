//! TLS to the database, as its URL and libpq's variables ask for it.

use std::{fs, os::unix::fs::PermissionsExt};

use nitro_store::Database;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use super::server::Postgres;
use crate::harness::*;

#[test]
fn the_database_is_encrypted_and_verified_as_its_url_asks() {
    let dir = tempfile::tempdir().unwrap();
    let [ours, other] = ["our ca.pem", "other.pem"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(dir.path().join(name), made.cert.pem()).unwrap();
        (made, dir.path().join(name).to_str().unwrap().replace(' ', "%20"))
    });
    let secure = Postgres::with_files(&[
        ("server.crt", &ours.0.cert.pem()),
        ("server.key", &ours.0.signing_key.serialize_pem()),
        ("only-tls.conf", "hostssl all all 127.0.0.1/32 scram-sha-256"),
        ("postgresql.conf", "ssl = on\nhba_file = 'data/only-tls.conf'"),
    ]);
    let reach =
        |url: String| url.parse::<Database>().unwrap().has_store().map_err(|e| e.to_string());
    let with = |options: &str| reach(format!("{}?{options}", secure.url()));

    for options in ["", "sslmode=require", &format!("sslmode=verify-full&sslrootcert={}", ours.1)] {
        assert_eq!(with(options), Ok(false), "{options}");
    }
    assert!(with("sslmode=disable").unwrap_err().contains("no encryption"));
    for options in ["sslmode=verify-full", &format!("sslmode=require&sslrootcert={}", other.1)] {
        assert!(with(options).unwrap_err().contains("TLS handshake"), "{options}");
    }
    let plain = Postgres::start();
    let refusal = reach(format!("{}?sslmode=require", plain.url())).unwrap_err();
    assert!(refusal.contains("does not support TLS"), "{refusal}");
}

#[tokio::test]
async fn libpqs_variables_files_and_client_certificates_work() {
    // One certificate is both the authority and the server's, as `openssl req -x509` makes it.
    let mut params = CertificateParams::new(["db.example".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (server_key, client_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let root = params.self_signed(&server_key).unwrap().pem();
    let mut client = CertificateParams::default();
    client.distinguished_name.push(DnType::CommonName, "nitro");
    let client = client.signed_by(&client_key, &Issuer::from_params(&params, &server_key)).unwrap();
    let server = Postgres::with_files(&[
        ("server.crt", &root),
        ("server.key", &server_key.serialize_pem()),
        ("certs.conf", "hostssl all all 127.0.0.1/32 cert"),
        ("postgresql.conf", "ssl = on\nssl_ca_file = 'server.crt'\nhba_file = 'data/certs.conf'"),
    ]);
    let home = tempfile::tempdir().unwrap();
    let at = |name: &str| home.path().join(name);
    fs::create_dir(at("certs")).unwrap();
    for (name, text) in [
        ("root.crt", root),
        ("postgresql.crt", client.pem()),
        ("postgresql.key", client_key.serialize_pem()),
    ] {
        fs::write(at("certs").join(name), format!("\u{feff}{}", text.replace('\n', "\r\n")))
            .unwrap();
    }
    let chmod = |mode| {
        fs::set_permissions(at("certs/postgresql.key"), fs::Permissions::from_mode(mode)).unwrap();
    };
    let reach = async |url: &str, variables: &[(&str, &str)]| {
        let mut command = nitro();
        command.args(["store", "move", "--to", "sled", "--data-dir", "node", "--store", url]);
        command.current_dir(&home).env("HOME", home.path()).envs(variables.iter().copied());
        Ran::of(&mut command).await
    };
    let (url, logged_in) = (server.url(), "there is no store at");
    let ours = [("PGSSLCERT", "certs/postgresql.crt"), ("PGSSLKEY", "certs/postgresql.key")];
    let verifying =
        |mode| [ours[0], ours[1], ("PGSSLMODE", mode), ("PGSSLROOTCERT", "certs/root.crt")];

    reach(&url, &[("PGSSLMODE", "disable")]).await.fails_with("no encryption");
    reach(&url, &[]).await.fails_with("client certificate");
    chmod(0o644);
    reach(&url, &ours).await.fails_with("chmod 600");
    chmod(0o600);
    reach(&url, &ours).await.fails_with(logged_in);
    reach(&url, &verifying("verify-ca")).await.fails_with(logged_in);
    reach(&url, &verifying("verify-full")).await.fails_with("not valid for name");
    let named = format!("{}?hostaddr=127.0.0.1", url.replace("127.0.0.1", "db.example"));
    reach(&named, &verifying("verify-full")).await.fails_with(logged_in);
    let in_url = format!("{url}?sslmode=require&sslcert={}&sslkey={}", ours[0].1, ours[1].1);
    reach(&in_url, &[("PGSSLMODE", "disable")]).await.fails_with(logged_in);

    fs::rename(at("certs"), at(".postgresql")).unwrap();
    reach(&named, &[("PGSSLMODE", "verify-full")]).await.fails_with(logged_in);
    let other = rcgen::generate_simple_self_signed(["db.example".to_owned()]).unwrap();
    fs::write(at(".postgresql/root.crt"), other.cert.pem()).unwrap();
    for mode in ["require", "verify-ca"] {
        reach(&url, &[("PGSSLMODE", mode)]).await.fails_with("TLS handshake");
    }
}

#[test]
fn a_revoked_certificate_is_refused() {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "authority");
    let (root_key, server_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let issuer = Issuer::from_params(&params, &root_key);
    let mut leaf = CertificateParams::new(["db.example".to_owned()]).unwrap();
    leaf.serial_number = Some(7.into());
    let server = Postgres::with_files(&[
        ("server.crt", &leaf.signed_by(&server_key, &issuer).unwrap().pem()),
        ("server.key", &server_key.serialize_pem()),
        ("postgresql.conf", "ssl = on"),
    ]);
    let dir = tempfile::tempdir().unwrap();
    let (root, crl) = (dir.path().join("root.crt"), dir.path().join("root.crl"));
    fs::write(&root, params.self_signed(&root_key).unwrap().pem()).unwrap();
    let files = format!("sslrootcert={}&sslcrl={}", root.display(), crl.display());
    let database: Database = format!("{}?sslmode=verify-ca&{files}", server.url()).parse().unwrap();
    let with_revoked = |serial: u64| {
        let (past, future) = (rcgen::date_time_ymd(2020, 1, 1), rcgen::date_time_ymd(2200, 1, 1));
        let list = rcgen::CertificateRevocationListParams {
            this_update: past,
            next_update: future,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![rcgen::RevokedCertParams {
                serial_number: serial.into(),
                revocation_time: past,
                reason_code: None,
                invalidity_date: None,
            }],
            key_identifier_method: rcgen::KeyIdMethod::Sha256,
        };
        fs::write(&crl, list.signed_by(&issuer).unwrap().pem().unwrap()).unwrap();
        database.has_store().map_err(|error| error.to_string().to_lowercase())
    };
    assert_eq!(with_revoked(8), Ok(false));
    assert!(with_revoked(7).unwrap_err().contains("revoked"));
}

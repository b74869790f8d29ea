//! The `sslmode` of a store's URL.

use nitro_store::Database;

use super::server::Postgres;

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

//! Selling over HTTPS, with the certificates that people make for themselves.

use std::fs;

use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType,
    ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth},
    IsCa, KeyPair, date_time_ymd,
};
use rustls::pki_types::{ServerName, UnixTime};

use super::market::*;

/// As `openssl req -x509` makes it: marked as an authority, with other names only if asked.
fn like_openssl(common_name: &str, other_names: &[&str]) -> CertificateParams {
    let names: Vec<String> = other_names.iter().map(|name| (*name).into()).collect();
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

#[tokio::test]
async fn fetch_trusts_a_self_signed_certificate_as_curl_does() {
    let market = Market::open(&[]).await;
    let [cert, key, other] =
        ["cert", "key", "other"].map(|name| market.bob.path(name).display().to_string());
    let unrelated = like_openssl("127.0.0.1", &["127.0.0.1"]);
    fs::write(&other, unrelated.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()).unwrap();
    let mut expired = like_openssl("shop", &["127.0.0.1"]);
    expired.not_after = date_time_ymd(2001, 1, 1);
    let meant_for = |purpose| {
        let mut params = like_openssl("127.0.0.1", &[]);
        params.extended_key_usages.push(purpose);
        params
    };
    for (params, fault) in [
        (meant_for(ServerAuth), None),
        (meant_for(ClientAuth), Some("InvalidPurpose")),
        (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), None),
        (like_openssl("shop", &["127.0.0.1"]), None),
        (like_openssl("127.0.0.1", &[]), None),
        (like_openssl("shop", &[]), Some("not valid for name")),
        (like_openssl("127.0.0.1", &["shop.example"]), Some("not valid for name")),
        (expired, Some("expired")),
    ] {
        let pair = KeyPair::generate().unwrap();
        fs::write(&cert, params.self_signed(&pair).unwrap().pem()).unwrap();
        fs::write(&key, pair.serialize_pem()).unwrap();
        let flags = ["--price", "/*=5", "--tls-cert", &cert, "--tls-key", &key];
        let paywall = market.paywall(&flags).await;
        for untrusting in ["--budget 5".into(), format!("--budget 5 --cacert {other}")] {
            market.fetch(&paywall.url, &untrusting).await.fails_with("certificate");
        }
        let ran = market.fetch(&paywall.url, &format!("--budget 5 --cacert {cert}")).await;
        match fault {
            Some(fault) => drop(ran.fails_with(fault)),
            None => assert_eq!(ran.ok(), "hello"),
        }
    }
    assert_eq!(market.upstream.count(), 4);
    assert_eq!(market.upstream.last().0.headers["x-forwarded-proto"], "https");
}

#[test]
fn a_listed_certificate_may_have_an_unknown_extension_unless_that_is_critical() {
    for is_critical in [false, true] {
        let mut extension =
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 32473], vec![5, 0]);
        extension.set_criticality(is_critical);
        let mut params = like_openssl("shop", &[]);
        params.custom_extensions.push(extension);
        let [shown, other] = [params, like_openssl("other", &[])]
            .map(|it| it.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone());
        #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider().into();
        let verifier = nitro_store::trust::verifier(vec![shown.clone(), other], provider).unwrap();
        let host = ServerName::try_from("shop").unwrap();
        let verdict = verifier.verify_server_cert(&shown, &[], &host, &[], UnixTime::now());
        assert_eq!(verdict.is_err(), is_critical, "{verdict:?}");
    }
}

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use nodeup_cloud::TokenForm;
use nodeup_plan::Cloud;
use nodeup_testbed::clouds::{AzureVerifier, Fault};
use serde_json::Value;

use crate::{BODY, World, assert_permanent};

#[tokio::test]
async fn each_token_passes_its_verifier() {
    for world in Cloud::ALL.map(World::new) {
        let machine = world.mock.machine();
        let expected = match world.cloud {
            Cloud::Aws => machine.id,
            Cloud::DigitalOcean => "10.77.0.11".into(),
            _ => machine.name,
        };
        assert_eq!(world.verified_name().await, expected, "{}", world.cloud);
    }
}

#[tokio::test]
async fn a_signed_token_is_good_for_one_body_and_one_machine() {
    for world in [Cloud::Aws, Cloud::Azure, Cloud::Gce, Cloud::Metal].map(World::new) {
        let token = world.token().await.unwrap();
        assert!(world.mock.verify(&token, b"{}").unwrap_err().to_string().contains("another body"));
        let other = World::new(world.cloud);
        other.verified_name().await;
        assert!(other.mock.verify(&token, BODY).is_err(), "{}", world.cloud);
    }
}

#[tokio::test]
async fn each_release_on_azure_takes_one_of_the_forms() {
    let world = World::new(Cloud::Azure);
    let provider = world.provider();
    for (verifier, accepted) in
        [(AzureVerifier::Current, TokenForm::Current), (AzureVerifier::Kops136, TokenForm::Kops136)]
    {
        world.mock.change(|machine| machine.azure_verifier = verifier);
        assert!(provider.token_forms().contains(&accepted));
        for &form in provider.token_forms() {
            let token = provider.token(form, BODY).await.unwrap();
            assert_eq!(world.mock.verify(&token, BODY).is_ok(), form == accepted, "{form:?} for {verifier:?}");
        }
    }
}

#[tokio::test]
async fn the_tpm_is_left_with_no_key_loaded() {
    let world = World::new(Cloud::Gce);
    // The TPM has room for three keys, and each of these attempts fails after its key was created.
    world.mock.inject("tpm/15d", Fault::Status(0x922), 4);
    let names = tokio::join!(world.verified_name(), world.verified_name());
    assert_eq!([names.0, names.1], ["worker-1"; 2]);
    let (created, flushed) = (world.mock.requests("tpm/131").len(), world.mock.requests("tpm/165").len());
    assert!(created >= 6 && created == flushed, "{created} keys were made, and {flushed} flushed");
}

#[tokio::test]
async fn a_tpm_that_cannot_sign_is_explained() {
    let mut world = World::new(Cloud::Gce);
    world.mock.inject("tpm/169", Fault::Status(0x18b), 1);
    assert_permanent(&world.token().await.unwrap_err(), "refused NV_ReadPublic with the code 0x18b");
    for command in ["tpm/169", "tpm/14e", "tpm/131", "tpm/17d", "tpm/15d"] {
        world.mock.inject(command, Fault::Garbage, 1);
        assert_permanent(&world.token().await.unwrap_err(), "malformed answer");
    }
    world.mock.inject("tpm/14e", Fault::HangUp, 1);
    assert_eq!(world.verified_name().await, "worker-1");
    world.set("NODEUP_TPM", &(world.variable("NODEUP_MACHINE_KEY") + ".absent"));
    assert_permanent(&world.token().await.unwrap_err(), "Shielded VM");
}

#[tokio::test]
async fn metal_reads_a_key_as_openssl_writes_it() {
    let world = World::new(Cloud::Metal);
    let path = world.variable("NODEUP_MACHINE_KEY");
    let openssl = |arguments: &[&str]| {
        let output = Command::new("openssl").args(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let public = openssl(&["ec", "-pubout", "-in", &path]);
    std::fs::write(&path, openssl(&["ecparam", "-name", "prime256v1"]) + &openssl(&["ec", "-in", &path])).unwrap();
    let token = world.token().await.unwrap();
    world.mock.verify(&token, BODY).unwrap();
    let decoded = |text: &str| serde_json::from_slice::<Value>(&BASE64_STANDARD.decode(text).unwrap()).unwrap();
    let claims = decoded(decoded(token.strip_prefix("x-pki-tpm ").unwrap())["data"].as_str().unwrap());
    assert_eq!(claims["keyID"], public);

    for unusable in [openssl(&["genpkey", "-algorithm", "ed25519"]), public, String::new()] {
        std::fs::write(&path, unusable).unwrap();
        assert_permanent(&world.token().await.unwrap_err(), "holds no ECDSA P-256 private key");
    }
    std::fs::remove_file(&path).unwrap();
    assert_permanent(&world.token().await.unwrap_err(), "kops toolbox enroll");
}

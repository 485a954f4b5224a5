//! When `init` lapses.

use std::time::SystemTime;

use nodeup_kubeadm::check_may_found;
use nodeup_plan::Founding;
use rcgen::{CertificateParams, KeyPair, date_time_ymd};

fn certificate(day: u8) -> String {
    let mut params = CertificateParams::default();
    params.not_before = date_time_ymd(2027, 3, day);
    params.self_signed(&KeyPair::generate().unwrap()).unwrap().pem()
}

#[test]
fn init_lapses_on_its_stated_day_or_a_week_after_the_newest_ca() {
    for (until, issued, today, refusal) in [
        (None, &[1][..], 8, None),
        (None, &[1], 9, Some("is from 2027-03-01")),
        (None, &[1, 20], 27, None),
        (None, &[], 30, None),
        (Some("2027-03-20"), &[1], 20, None),
        (Some("2027-03-20"), &[20], 21, Some("was 2027-03-20")),
        (Some("2027-03-20"), &[], 21, Some("set `controlPlane.initUntil: 2027-03-22`")),
    ] {
        let (endpoint, until) = ("api.test:6443".into(), until.map(|day: &str| day.parse().unwrap()));
        let founding = Founding { endpoint, until, token: None, token_lifetime: None, kube_proxy: None };
        let pem: String = issued.iter().copied().map(certificate).collect();
        let checked = check_may_found(&founding, pem.as_bytes(), SystemTime::from(date_time_ymd(2027, 3, today)));
        match (checked.map_err(|error| error.to_string()), refusal) {
            (Ok(()), None) => {}
            (Err(cause), Some(words)) if cause.contains(words) => {}
            (checked, _) => panic!("{until:?} {issued:?} {today}: {checked:?}"),
        }
    }
}

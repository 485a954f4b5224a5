use std::fs::File;
use std::os::unix::fs::FileExt;

use nodeup_cloud::TokenForm;
use nodeup_plan::Cloud;
use nodeup_testbed::clouds::DriveFormat;

use crate::World;

const FORMATS: [DriveFormat; 2] = [DriveFormat::Iso9660, DriveFormat::Vfat];

#[tokio::test]
async fn a_config_drive_gives_the_same_facts_with_no_request_to_the_service() {
    for format in FORMATS {
        let world = World::new(Cloud::OpenStack);
        let expected = world.instance().await.unwrap();
        let asked = world.mock.requests("").len();
        world.mock.attach_config_drive(format).unwrap();
        assert_eq!(world.instance().await.unwrap(), expected, "{format:?}");
        assert_eq!(world.verified_name().await, "worker-1");
        assert_eq!(world.mock.requests("").len(), asked, "{format:?}");
    }
}

#[tokio::test]
async fn a_damaged_drive_falls_back_to_the_metadata_service() {
    for format in FORMATS {
        let world = World::new(Cloud::OpenStack);
        world.mock.attach_config_drive(format).unwrap();
        let (provider, path) = (world.provider(), world.variable("NODEUP_CONFIG_DRIVE"));
        let (drive, expected) = (File::options().write(true).open(&path).unwrap(), world.mock.machine().id);
        let sound = std::fs::read(&path).unwrap();
        let pieces =
            sound.chunks(32).take(16 << 10).enumerate().filter(|(_, piece)| piece.iter().any(|byte| *byte != 0));
        for (index, piece) in pieces {
            for damage in [0, 2, 0xff] {
                drive.write_all_at(&[damage; 32], index as u64 * 32).unwrap();
                let token = provider.token(TokenForm::Current, b"").await.unwrap();
                assert_eq!(token, format!("x-openstack-id {expected}"), "{format:?} with {damage} in piece {index}");
            }
            drive.write_all_at(piece, index as u64 * 32).unwrap();
        }
        assert!(!world.mock.requests("meta_data.json").is_empty(), "no damage was noticed");
    }
}

//! An enrolled state folder, with no server behind it.

use countersign_ipc::home::{Enrollment, Home};
use countersign_proof::{DigestKey, SigningKey, checkpoint::Log, seal::OpeningKey};
use countersign_record::Id;
use countersign_wire::{Order, rpc::BlockList};

use crate::{journal, orders::Blocks};

pub fn opening_key() -> OpeningKey {
    OpeningKey::derive(1, &[9; 32])
}

pub fn log_key() -> SigningKey {
    SigningKey::from_bytes(&[1; 32])
}

pub fn enroll(home: &Home, server: String) {
    let key = log_key();
    let enrollment = Enrollment {
        tenant: Id::random(),
        tenant_name: "acme".into(),
        host: Id::random(),
        host_name: "laptop-7".into(),
        server,
        is_ephemeral: false,
        digest_key: DigestKey::from_bytes([2; 32]),
        pin: [3; 32],
        authority: 1,
        log: Log::new("example.com/acme", key.verifying_key()).unwrap(),
        sealing_key: opening_key().sealing_key(),
        signing_key: key.clone(),
        tls_key: key,
    };
    journal::create(home, &enrollment).unwrap();
    let list = BlockList::default().sign(enrollment.tenant, enrollment.host, &log_key());
    Blocks::create(home, &list, countersign_ipc::restrictions::Recipient::of(&enrollment)).unwrap();
    home.save_enrollment(&enrollment).unwrap();
}

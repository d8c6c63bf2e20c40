use countersign_classify::Step;
use countersign_record::Time;

use super::*;
use crate::hook::{Call, Report};

fn message(number: i64) -> Message {
    let step = Step { targets: vec!["/work/plans.txt".into()], ..Step::opaque() };
    let call = Call::new("Bash", vec![step]);
    let (id, at, event) = (Id::random(), Time::from_ms(number), Event::Started(call));
    Message {
        report: Report {
            id,
            at,
            client: "codex".into(),
            conversation: None,
            event,
            late_results: Vec::new(),
        },
        agent: None,
    }
}

fn spool() -> (tempfile::TempDir, Spool, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let spool = Spool::of(&Home::at(folder.path()));
    let file = spool.file_of(process::own_uid());
    (folder, spool, file)
}

fn numbers(reader: &mut Reader) -> Vec<i64> {
    std::iter::from_fn(|| reader.next_report().unwrap()).map(|message| message.report.at.ms()).collect()
}

/// The number of each report that waits, and each client's count of missed ones.
fn take_all(spool: &Spool) -> (Vec<i64>, Vec<(String, u32)>) {
    let (mut taken, mut missed) = (Vec::new(), Vec::new());
    for (uid, path) in spool.waiting_files() {
        let mut reader = Reader::open(&path, uid).unwrap();
        taken.extend(numbers(&mut reader));
        missed.extend(reader.missed().unwrap().into_iter().map(|missed| (missed.client, missed.count)));
        reader.delete().unwrap();
    }
    (taken, missed)
}

#[test]
fn reports_come_back_in_order_with_no_target_and_a_torn_line_harms_no_other() {
    let (_folder, spool, file) = spool();
    spool.add(message(1)).unwrap();
    File::options().append(true).open(&file).unwrap().write_all(b"\n{\"report\":{\"id").unwrap();
    spool.add(message(2)).unwrap();
    assert!(!fs::read_to_string(&file).unwrap().contains("plans"));
    assert_eq!(take_all(&spool), (vec![1, 2], vec![("unknown".into(), 1)]));
    assert!(spool.waiting_files().is_empty());
}

#[test]
fn no_report_is_lost_while_the_gateway_takes_the_file_away() {
    let (_folder, spool, _) = spool();
    let mut taken = Vec::new();
    std::thread::scope(|scope| {
        let write = |first| {
            let spool = &spool;
            scope.spawn(move || (first..first + 100).for_each(|number| spool.add(message(number)).unwrap()))
        };
        let hooks = [0, 100, 200].map(write);
        while hooks.iter().any(|hook| !hook.is_finished()) {
            taken.extend(take_all(&spool).0);
        }
    });
    taken.extend(take_all(&spool).0);
    taken.sort();
    taken.dedup();
    assert_eq!(taken, Vec::from_iter(0..300));
}

#[test]
fn a_full_spool_counts_what_it_misses_and_a_second_reading_gives_the_count_the_same_id() {
    let (_folder, spool, file) = spool();
    spool.add(message(1)).unwrap();
    let padding = format!("{:1023}\n", "").repeat((MAX_BYTES >> 10) as usize);
    File::options().append(true).open(&file).unwrap().write_all(padding.as_bytes()).unwrap();
    (2..5).for_each(|number| spool.add(message(number)).unwrap());

    let read = || {
        let (uid, path) = spool.waiting_files().remove(0);
        let mut reader = Reader::open(&path, uid).unwrap();
        assert_eq!(numbers(&mut reader), [1]);
        let missed = reader.missed().unwrap().remove(0);
        (missed.id, missed.client, missed.count)
    };
    let first = read();
    assert_eq!(read(), (first.0, "codex".into(), 3));
}

#[test]
fn a_link_in_the_files_place_is_not_followed_and_costs_no_report() {
    let (folder, spool, file) = spool();
    let other = folder.path().join("other");
    fs::write(&other, "").unwrap();
    fs::create_dir(spool.folder()).unwrap();
    countersign_platform::socket::link(&other, &file).unwrap();
    spool.add(message(1)).unwrap();
    assert_eq!((take_all(&spool).0, fs::read(other).unwrap()), (vec![1], Vec::new()));
}

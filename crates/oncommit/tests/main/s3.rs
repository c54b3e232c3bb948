//! Archives and exports in a bucket.

use oncommit_testkit::{Output, Proxy, Rig, S3, on};

use crate::rig;
use crate::shop::{self, TOTALS, WHOLE, in_archive, in_source};

/// With the shop's archive in the bucket, under the name of its database.
fn open(rig: Rig) -> Rig {
    let rig = shop::open(rig, "", "");
    shop::configure(&rig, "", &format!("archive = 's3://shop/{}/'", rig.source.name));
    rig
}

fn through(rig: &Rig, port: u16, arguments: &[&str]) -> Output {
    Output::of(S3::sign_in(&mut rig.command(arguments), port)).never_says(S3::SECRET)
}

/// The sum of `amount` in the objects with this prefix, as DuckDB reads them.
fn amount(rig: &Rig, prefix: &str) -> Vec<String> {
    let (s3, folder) = (S3::shared(), tempfile::tempdir().unwrap());
    for (key, number) in s3.keys(&format!("{}/{prefix}", rig.source.name)).iter().zip(0..) {
        std::fs::write(folder.path().join(format!("{number}.parquet")), s3.get(key)).unwrap();
    }
    in_archive(rig, &format!("SELECT sum(amount) FROM '{}/*.parquet'", folder.path().display()))
}

on!(a_bucket_serves_as_the_archive: postgres_log, mysql_triggers, sqlite_triggers);
fn a_bucket_serves_as_the_archive(rig: Rig) {
    let (rig, port) = (open(rig), S3::shared().0.port);
    let run = |arguments: &[&str]| through(&rig, port, arguments).exits(0);
    run(&["check"]);
    for point in ["Compared", "Archived", "Removed", "Recorded"] {
        rig.spawn(S3::sign_in(&mut rig.command(&["purge", "old", "--execute"]), port).env("ONCOMMIT_FREEZE_AT", point))
            .wait_until_frozen();
    }
    // A rename here is a copy and a delete, and the kill may come between them.
    let (s3, items) = (S3::shared(), format!("{}/old/items/", rig.source.name));
    let [pending] = &s3.keys(&items)[..] else { panic!("{:?}", s3.keys(&items)) };
    s3.put(&format!("{items}{}.parquet", pending.split('.').nth(1).unwrap()), s3.get(pending));
    run(&["purge", "old", "--execute"]);
    assert_eq!(in_source(&rig), ["5", "6"]);
    assert_eq!(amount(&rig, "old/items/"), ["10.00"]);
    std::fs::remove_file(&rig.warehouse.path).unwrap();
    run(&["run", "--once"]);
    rig.expect(TOTALS, &WHOLE);
    run(&["restore", "old", "--where", "id = 1"]);
    run(&["erase", "items", "--where", "id = 2", "--execute"]);
    assert_eq!(amount(&rig, "old/items/"), ["7.00"]);
    run(&["verify"]);
    run(&["export", &format!("s3://shop/{}/out", rig.source.name)]).says("/out/items.parquet");
    assert_eq!(amount(&rig, "out/items"), ["19.00"]);
}

#[test]
fn a_store_that_is_down_or_fails_in_an_upload_stops_the_purge() {
    let (rig, proxy) = (open(rig("postgres_triggers")), Proxy::to(S3::shared().0.port));
    rig.sql("ALTER TABLE orders ALTER note TYPE text; UPDATE orders SET note = (SELECT string_agg(md5(id || '-' || n), '') FROM generate_series(1, 9000) n)");
    through(&rig, proxy.port, &["run", "--once"]).exits(0);
    for (limit, words) in [(1, "the archive at s3://shop/"), (200_000, ".pending")] {
        proxy.limit(limit);
        through(&rig, proxy.port, &["purge", "old", "--execute"])
            .exits(1)
            .says(words)
            .says("see that the object store is up");
        assert_eq!(in_source(&rig).len(), 6);
    }
    proxy.limit(0);
    through(&rig, proxy.port, &["purge", "old", "--execute"]).exits(0);
    assert_eq!(S3::shared().keys(&format!("{}/", rig.source.name)).len(), 3);
}

#[test]
fn credentials_may_be_in_a_profile_and_a_wrong_one_is_refused() {
    let (rig, port) = (open(rig("sqlite_triggers")), S3::shared().0.port);
    let profile = |name, secret| format!("[{name}]\naws_access_key_id = key\naws_secret_access_key = {secret}\n");
    rig.write("credentials", profile("default", "mistaken") + &profile("shop", S3::SECRET));
    rig.write("config", format!("[default]\nendpoint_url = http://127.0.0.1:{port}\n[profile shop]\nendpoint_url = http://127.0.0.1:{port}\n"));
    let purge = |profile| {
        let files =
            [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config"), ("AWS_PROFILE", profile)];
        // Were the files not read, the client would ask these addresses, and so reach nothing else.
        let fallbacks = ["AWS_METADATA_ENDPOINT", "HTTPS_PROXY"].map(|name| (name, format!("http://127.0.0.1:{port}")));
        Output::of(rig.command(&["purge", "old", "--execute"]).envs(files).envs(fallbacks))
    };
    purge("default").exits(1).says("403").never_says("mistaken");
    purge("shop").exits(0);
    assert_eq!(in_source(&rig), ["5", "6"]);
    shop::configure(&rig, "", "archive = 's3://key:hunter2@shop/'");
    rig.oncommit("check").exits(2).says("names no bucket").never_says("hunter2");
}

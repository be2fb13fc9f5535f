use serde_json::json;

use super::*;

fn layer(options: Value) -> Layer {
    let mut layer = Layer::default();
    for (key, value) in options.as_object().unwrap() {
        layer.add_written(key, value, Path::new("/base")).unwrap();
    }
    layer
}

#[test]
fn a_higher_layer_replaces_memory_of_any_kind_and_variables_by_name() {
    let mut lower = layer(json!({
        "mem": "8G", "env": {"A": 1, "B": 2}, "setup": "one", "partition": "p",
    }));
    lower.overlay(&layer(json!({
        "mem_per_gpu": "4G", "env": ["A=3"], "setup": ["two"], "partition": "",
    })));
    let expected = json!({
        "env": ["B=2", "A=3"], "setup": ["one", "two"], "partition": "", "mem-per-gpu": "4G",
    });
    assert_eq!(json!(lower), expected);
    assert_eq!(lower.parse().unwrap().partition, None);
}

#[test]
fn paths_become_absolute_where_they_are_typed() {
    let set = layer(json!({
        "init": "w/../a.pt", "chdir": "{run_dir}", "stage": "d=data", "checkpoint-dir": "o",
    }));
    let expected = json!({
        "init": "/base/a.pt", "chdir": "{run_dir}", "stage": ["d=/base/data"],
        "checkpoint-dir": "o",
    });
    assert_eq!(json!(set), expected);
}

#[test]
fn repeats_are_kept_only_in_lists_whose_order_matters() {
    for name in ["setup", "sbatch", "srun"] {
        let mut lower = layer(json!({name: ["a", "b"], "features": ["a", "b"]}));
        lower.overlay(&layer(json!({name: ["b", "a"], "features": ["b", "c"]})));
        let expected = json!({name: ["a", "b", "b", "a"], "features": ["a", "b", "c"]});
        assert_eq!(json!(lower), expected);
    }
}

#[test]
fn a_record_does_not_grow_when_it_gets_the_same_layers_again() {
    let profile = layer(json!({"setup": ["p"]}));
    let flags = layer(json!({"setup": ["a", "a"]}));
    let mut record = layer(json!({"setup": ["a", "b"]}));
    for _ in 0..3 {
        record.overlay_on_record(&[&profile, &flags]);
        assert_eq!(json!(record), json!({"setup": ["a", "b", "p", "a", "a"]}));
    }
}

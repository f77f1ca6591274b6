//! What bash offers with the script of `cenote completions`.

use crate::harness::Shell;

#[test]
fn commands_and_the_values_of_options_are_offered() {
    let shell = Shell::with_pictures();
    shell.write("cenote.bash", shell.ok(&["completions", "bash"]));
    for (before, begun, expected) in [
        ("", "mat", "materialize"),
        ("import --format", "c", "coco csv"),
        ("import --format", "v", "voc"),
        ("export --format", "v", ""),
        ("import --on-error", "s", "skip"),
        ("stream --shuffle", "b", "blocks"),
    ] {
        let complete = format!(
            "source cenote.bash; COMP_WORDS=(cenote {before} {begun})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _cenote cenote {begun} ${{COMP_WORDS[COMP_CWORD - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        shell.write("complete.bash", complete);
        let offered = shell.script("bash complete.bash").stdout;
        assert_eq!(String::from_utf8_lossy(&offered).trim(), expected, "{before} {begun}");
    }
}

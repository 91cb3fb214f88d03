// Calls an exported int8 model through DPI, as a scoreboard does, and compares each byte of its output.
// The bytes from +observed=FILE stand for what a monitor collects from the design. docs/export.md has the commands.
module testbench #(
    parameter int INPUT_BYTES  = 1,
    parameter int OUTPUT_BYTES = 1
);
  import "DPI-C" function chandle model_open();
  import "DPI-C" function string model_run(input chandle model, input byte stimulus[], output byte expected[]);
  import "DPI-C" function void model_close(input chandle model);

  byte stimulus[INPUT_BYTES], observed[OUTPUT_BYTES], expected[OUTPUT_BYTES];

  initial begin
    string path, failure;
    chandle model;

    if (!$value$plusargs("stimulus=%s", path)) $fatal(1, "give +stimulus=FILE.hex");
    $readmemh(path, stimulus);
    if (!$value$plusargs("observed=%s", path)) $fatal(1, "give +observed=FILE.hex");
    $readmemh(path, observed);

    model   = model_open();
    failure = model_run(model, stimulus, expected);
    model_close(model);
    if (failure != "") $fatal(1, "%s", failure);

    foreach (expected[k])
      if (observed[k] != expected[k]) $fatal(1, "byte %0d is %0d, but should be %0d", k, observed[k], expected[k]);
    $display("PASS: %0d bytes agree", OUTPUT_BYTES);
    $finish;
  end
endmodule

<?php
// Reads texts with the parser of php.ini, which drops sections. `run` describes the input and the output.

while (($line = fgets(STDIN)) !== false) {
    $meaning = @parse_ini_string(base64_decode($line));
    echo json_encode($meaning === false ? null : (object) $meaning, JSON_INVALID_UTF8_SUBSTITUTE), "\n";
}

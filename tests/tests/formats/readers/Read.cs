// Reads appsettings.json as ASP.NET Core does. `run` describes the input and the output.

using System;
using System.IO;
using System.Linq;
using System.Text.Json;
using Microsoft.Extensions.Configuration;

while (Console.ReadLine() is string line)
{
    try
    {
        var text = new MemoryStream(Convert.FromBase64String(line));
        Console.WriteLine(JsonSerializer.Serialize(Meaning(new ConfigurationBuilder().AddJsonStream(text).Build())));
    }
    catch (Exception error) when (error is FormatException or JsonException or InvalidOperationException)
    {
        Console.WriteLine("null");
    }
}

// Keys come out in lower case, since a look-up ignores case. A section's own value hides its children.
static object Meaning(IConfiguration section) =>
    (object)(section as IConfigurationSection)?.Value
    ?? section.GetChildren().DistinctBy(Name).ToDictionary(Name, Meaning);

static string Name(IConfigurationSection section) => section.Key.ToLowerInvariant();
